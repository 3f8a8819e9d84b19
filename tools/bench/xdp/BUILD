load("//tools/bench/common:dpdk.bzl", "DPDK_COPTS")

cc_binary(
    name = "xdp",
    testonly = True,
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    copts = DPDK_COPTS,
    data = [
        "//daemon:nicd",
        "//tools/nicctl",
    ],
    deps = [
        "//client:nicd",
        "//tests/support:frames",
        "//tests/support:process",
        "//tools/bench/common",
        "//tools/bench/common:eal",
    ],
)
