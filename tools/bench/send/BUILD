load("//tools/bench/common:dpdk.bzl", "DPDK_COPTS")

cc_binary(
    name = "send",
    testonly = True,
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    copts = DPDK_COPTS,
    deps = [
        "//tools/bench/common",
        "//tools/bench/common:eal",
        "//tools/bench/common:stage",
        "//tools/nicsim:embedded",
    ],
)
