load("//tools/bench/common:dpdk.bzl", "DPDK_COPTS")

cc_binary(
    name = "xdp",
    testonly = True,
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    copts = DPDK_COPTS,
    deps = [
        "//client:nicd",
        "//tests/support:frames",
        "//tools/bench/common",
        "//tools/bench/common:daemon",
        "//tools/bench/common:eal",
    ],
)
