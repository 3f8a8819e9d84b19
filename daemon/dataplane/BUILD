# Pollers, pools and fan-out. It knows no driver.
cc_library(
    name = "dataplane",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = [
        "//daemon:__subpackages__",
        "//tests:__subpackages__",
        "//tools/bench:__subpackages__",
    ],
    deps = [
        "//daemon/util",
        "//shm",
        "@absl",
    ],
)

cc_test(
    name = "dataplane_test",
    size = "small",
    srcs = ["dataplane_test.cc"],
    tags = [
        "asan",
        "tsan",
    ],
    deps = [
        ":dataplane",
        "@gtest",
    ],
)

cc_test(
    name = "pool_test",
    size = "small",
    srcs = ["pool_test.cc"],
    copts = ["-O0"],
    deps = [
        ":dataplane",
        "@gtest",
    ],
)
