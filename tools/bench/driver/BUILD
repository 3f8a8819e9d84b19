load("//tools/bench/common:dpdk.bzl", "DPDK_COPTS")

cc_binary(
    name = "driver",
    testonly = True,
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    copts = DPDK_COPTS,
    deps = [
        "//tests/support:frames",
        "//tools/bench/common",
        "//tools/bench/common:eal",
        "//tools/bench/common:stage",
        "//tools/nicsim:embedded",
    ],
)
