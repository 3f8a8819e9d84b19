# Not py_tests, whose launcher wants a program named `python`, which Debian lacks.
sh_test(
    name = "pages_test",
    size = "small",
    srcs = ["pages_test.py"],
    data = [
        "markdown.py",
        "//:README.md",
    ],
    tags = ["external"],  # It reads the whole checkout, so its result must not be cached.
)

[sh_test(
    name = name + "_test",
    size = "medium",
    srcs = ["walkthrough_test.py"],
    args = ["docs/walkthroughs/%s.md" % page],
    data = [
        "markdown.py",
        "terminal.py",
        "//:docs/walkthroughs/%s.md" % page,
        "//client:examples/detector_images.py",
        "//client:examples/make_traffic.py",
        "//client:examples/vita49_spectrum.py",
        "//client/pcap:libnicd-pcap.so",
        "//client/python",
        "//client/udp:libnicd-udp.so",
        "//daemon:nicd",
        "//tools/nicctl",
        "//tools/nicsim",
    ],
    tags = tags,
) for name, page, tags in [
    ("detector", "detector", []),
    ("feed", "feed", []),
    ("ids", "ids", []),
    (
        "suricata",
        "ids",
        ["manual"],
    ),  # `./dev test-suricata` fetches it.
    ("telescope", "telescope", []),
]]
