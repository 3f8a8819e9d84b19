# Runs in the guests of `./dev test-vm mlx5`, under Linux's own drivers.
cc_binary(
    name = "guest_test",
    testonly = True,
    srcs = glob(["*.cc"]),
    copts = ["-O1"],
    data = ["//tools/nicperf"],
    deps = [
        "//tests/conformance/mlx5:faults",
        "//tests/support:capture_file",
        "//tests/support:igmp",
        "@pcap",
    ],
)
