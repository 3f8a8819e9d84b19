cc_binary(
    name = "scale",
    testonly = True,
    srcs = ["main.cc"],
    deps = [
        "//base",
        "//tests/support:frames",
        "//tools/bench/common:stage",
        "//tools/bench/hop:bare",
        "//tools/nicsim:embedded",
    ],
)
