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
    tags = ["asan"],
    deps = [
        ":send",
        "//tests/support:process",
        "@gtest",
    ],
)
