# The AF_XDP driver on a veth pair, in a network namespace of its own.
cc_test(
    name = "conformance_test",
    size = "medium",
    srcs = ["conformance_test.cc"],
    copts = ["-O0"],
    deps = [
        "//daemon/drivers/software:parse",
        "//tests/conformance/suite",
        "//tests/support:network",
    ],
)
