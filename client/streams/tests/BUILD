package(default_testonly = True)

cc_library(
    name = "traffic",
    hdrs = ["traffic.h"],
    visibility = ["//tools:__subpackages__"],
    deps = [
        "//client/streams",
        "//tests/support:frames",
    ],
)

cc_test(
    name = "streams_test",
    size = "medium",
    srcs = [
        "arbiter_test.cc",
        "assembler_test.cc",
        "pacer_test.cc",
        "tracker_test.cc",
    ],
    copts = [
        "-O0",
        "-Wno-sign-compare",
        # That check needs the type information that the library is built without.
        "-fno-sanitize=vptr",
    ],
    tags = [
        "asan",
        "tsan",
    ],
    deps = [
        ":traffic",
        "@gtest",
    ],
)
