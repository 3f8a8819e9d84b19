# Real programs, as an unprivileged user, reading flows through `nicctl run` and the extcap.
[sh_test(
    name = name,
    size = "medium",
    srcs = [name + ".py"],
    data = glob(["*.py"]) + [
        "//client/pcap:libnicd-pcap.so",
        "//client/udp:libnicd-udp.so",
        "//daemon:nicd",
        "//tools/nicctl",
        "//tools/nicsim",
    ],
    tags = tags,
) for name, tags in {
    "libpcap_test": [],
    "socket_test": [],
    "suricata_test": ["manual"],  # `./dev test-suricata` fetches it.
}.items()]
