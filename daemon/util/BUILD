cc_library(
    name = "util",
    srcs = [
        "event_loop.cc",
        "headroom.cc",
        "worker.cc",
    ],
    hdrs = [
        "checksum.h",
        "event_loop.h",
        "headroom.h",
        "worker.h",
    ],
    linkopts = ["-pthread"],
    visibility = ["//daemon:insiders"],
    deps = [
        "//base",
        "//shm",
        "@absl",
    ],
)

cc_library(
    name = "log",
    srcs = ["log.cc"],
    hdrs = ["log.h"],
    visibility = ["//daemon:insiders"],
    deps = [
        "@absl",
        "@spdlog",
    ],
)

cc_test(
    name = "headroom_test",
    size = "small",
    srcs = ["headroom_test.cc"],
    copts = ["-O0"],
    deps = [
        ":util",
        "//tests/support:process",
        "@gtest",
    ],
)
