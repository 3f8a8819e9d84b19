cc_library(
    name = "send",
    srcs = ["sender.cc"],
    hdrs = ["sender.h"],
    visibility = ["//daemon:insiders"],
    deps = [
        "//daemon/dataplane",
        "//shm",
    ],
)

cc_test(
    name = "sender_test",
    size = "small",
    srcs = ["sender_test.cc"],
    copts = ["-O0"],
    tags = [
        "asan",
        "tsan",
    ],
    deps = [
        ":send",
        "//tests/support:process",
        "@gtest",
    ],
)

exports_files(
    ["sender.cc"],
    visibility = ["//daemon/tests/fences:__pkg__"],
)
