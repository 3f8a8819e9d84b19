# Not py_tests, whose launcher wants a program named `python`, which Debian lacks.
HARNESS = [
    "harness.py",
    "spead2.pcap",
    "traffic.py",
    "//client/python",
    "//daemon:nicd",
    "//tools/nicctl",
    "//tools/nicsim",
]

sh_test(
    name = "reader_test",
    size = "medium",
    srcs = ["reader_test.py"],
    data = HARNESS,
)

sh_test(
    name = "sender_test",
    size = "small",
    srcs = ["sender_test.py"],
    data = HARNESS,
)

sh_test(
    name = "streams_test",
    size = "medium",
    srcs = ["streams_test.py"],
    data = HARNESS,
)

[sh_test(
    name = suite.lower() + "_command_test",
    size = "medium",
    srcs = ["commands_test.py"],
    args = [suite],
    data = HARNESS,
) for suite in [
    "Arbitrate",
    "Assemble",
    "Difi",
    "Send",
]]

[sh_test(
    name = suite.lower() + "_test",
    size = "medium",
    srcs = ["examples_test.py"],
    args = [suite],
    data = HARNESS + [
        "//client:ab_gaps",
        "//client:examples/detector_images.py",
        "//client:examples/vita49_spectrum.py",
        "//client:minimal",
    ],
) for suite in [
    "Examples",
    "Difi",
]]

sh_test(
    name = "install_test",
    size = "medium",
    srcs = ["install_test.py"],
    data = HARNESS + [
        "//:python_packaging",
        "//client:sources",
        "//client/python:batch.cc",
        "//client/python:send.cc",
        "//client/streams:sources",
        "//shm:sources",
    ],
)

cc_test(
    name = "reset_test",
    size = "small",
    srcs = ["reset_test.cc"],
    copts = ["-O0"],
    data = ["//client/python"],
    deps = [
        "//client/tests:fake_daemon",
        "//tests/support:process",
    ],
)
