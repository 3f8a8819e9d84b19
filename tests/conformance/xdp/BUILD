cc_library(
    name = "veth_rig",
    testonly = True,
    hdrs = ["veth_rig.h"],
    visibility = ["//daemon/drivers/xdp:__pkg__"],
    deps = [
        "//tests/conformance:station",
        "//tests/support:network",
        "@gtest",
    ],
)

cc_test(
    name = "conformance_test",
    size = "medium",
    srcs = ["conformance_test.cc"],
    copts = ["-O0"],
    deps = [
        ":veth_rig",
        "//tests/conformance/suite",
    ],
)
