cc_test(
    name = "dataplane_test",
    size = "medium",
    srcs = [
        "dataplane_test.cc",
        "history_test.cc",
        "rig.h",
    ],
    tags = [
        "asan",
        "tsan",
    ],
    deps = [
        "//daemon/dataplane",
        "@gtest",
    ],
)

cc_test(
    name = "pool_test",
    size = "small",
    srcs = ["pool_test.cc"],
    copts = ["-O0"],
    deps = [
        "//daemon/dataplane",
        "@gtest",
    ],
)
