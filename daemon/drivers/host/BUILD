# What drivers need of the kernel's own network device: multicast joins, and its address filter.
cc_library(
    name = "host",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//daemon:insiders"],
    deps = [
        "//base:link",
        "//base:netlink",
        "//daemon/drivers/software:parse",
        "//daemon/flow",
        "//daemon/util",
        "//daemon/util:log",
        "@absl",
        "@pcap",
    ],
)

cc_test(
    name = "host_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    copts = ["-O0"],
    tags = ["asan"],
    deps = [
        ":host",
        "//tests/support:igmp",
        "//tests/support:process",
        "@gtest",
    ],
)
