# The pcap driver, playing a FIFO.
cc_test(
    name = "conformance_test",
    size = "medium",
    srcs = ["conformance_test.cc"],
    copts = ["-O0"],
    tags = ["asan"],
    deps = [
        "//base",
        "//tests/conformance/suite",
        "//tests/support:process",
        "@pcap",
    ],
)
