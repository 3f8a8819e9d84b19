load("//tools/bench/common:dpdk.bzl", "DPDK_COPTS")

package(default_testonly = True)

cc_library(
    name = "bare",
    srcs = [
        "bare.cc",
        "race.cc",
        "workload.cc",
    ],
    hdrs = [
        "race.h",
        "workload.h",
    ],
    visibility = ["//tools/bench:__subpackages__"],
    deps = ["//tools/bench/common"],
)

cc_binary(
    name = "hop",
    srcs = [
        "iceoryx.cc",
        "listener.h",
        "main.cc",
        "memif.cc",
        "ours.cc",
        "sending.cc",
    ],
    copts = DPDK_COPTS,
    deps = [
        ":bare",
        "//daemon/dataplane/send",
        "//tools/bench/common:eal",
        "//tools/bench/common:stage",
        "@iceoryx",
    ],
)
