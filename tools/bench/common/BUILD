load("//tools/bench/common:dpdk.bzl", "DPDK_COPTS")

package(
    default_testonly = True,
    default_visibility = ["//tools/bench:__subpackages__"],
)

cc_library(
    name = "common",
    srcs = [
        "machine.cc",
        "report.cc",
        "worker.cc",
    ],
    hdrs = [
        "machine.h",
        "report.h",
        "worker.h",
    ],
    deps = [
        "//base",
        "//shm",
        "@absl",
    ],
)

cc_library(
    name = "stage",
    srcs = ["stage.cc"],
    hdrs = ["stage.h"],
    deps = [
        ":common",
        "//client:nicd",
        "//daemon/control/attach",
        "//daemon/tests:stepped",
    ],
)

cc_library(
    name = "eal",
    srcs = ["eal.cc"],
    hdrs = ["eal.h"],
    copts = DPDK_COPTS,
    deps = [
        ":common",
        "@dpdk",
    ],
)

cc_library(
    name = "daemon",
    hdrs = ["daemon.h"],
    data = [
        "//daemon:nicd",
        "//tools/nicctl",
    ],
    deps = [
        ":common",
        "//tests/support:process",
    ],
)
