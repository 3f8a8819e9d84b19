cc_binary(
    name = "streams",
    testonly = True,
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    deps = [
        "//client/streams/tests:traffic",
        "//tools/bench/common",
        "//tools/bench/common:stage",
        "//tools/nicsim:embedded",
        "@spead2",
    ],
)
