load("//client/preload:defs.bzl", "preloaded_library")

# process.h is the place to start reading.
preloaded_library(
    name = "libnicd-udp.so",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["*_test.cc"],
    ),
    deps = [
        "//client/udp/model",
        "//client/udp/wire",
    ],
)

cc_test(
    name = "inbox_test",
    size = "small",
    srcs = [
        "inbox.cc",
        "inbox.h",
        "inbox_test.cc",
    ],
    tags = ["asan"],
    deps = [
        "//client/udp/wire",
        "@gtest",
    ],
)
