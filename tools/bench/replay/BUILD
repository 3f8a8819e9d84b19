cc_binary(
    name = "replay",
    testonly = True,
    srcs = ["main.cc"],
    data = [
        "//daemon:nicd",
        "//tools/nicctl",
    ],
    deps = [
        "//client:nicd",
        "//daemon/drivers/software",
        "//tests/support:frames",
        "//tests/support:process",
        "//tools/bench/hop:bare",
        "@pcap",
    ],
)
