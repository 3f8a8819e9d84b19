cc_binary(
    name = "adapters",
    testonly = True,
    srcs = ["main.cc"],
    data = [
        "//client/pcap:libnicd-pcap.so",
        "//client/udp:libnicd-udp.so",
    ],
    deps = [
        "//client:nicd",
        "//tests/support:frames",
        "//tools/bench/common",
        "//tools/bench/common:daemon",
        "@pcap",
    ],
)
