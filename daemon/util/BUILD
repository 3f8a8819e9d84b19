cc_library(
    name = "size",
    srcs = ["size.cc"],
    hdrs = ["size.h"],
    visibility = ["//visibility:public"],
    deps = ["@absl"],
)

cc_test(
    name = "size_test",
    size = "small",
    srcs = ["size_test.cc"],
    deps = [
        ":size",
        "@gtest",
    ],
)

cc_library(
    name = "util",
    srcs = [
        "event_loop.cc",
        "headroom.cc",
        "text.cc",
        "worker.cc",
    ],
    hdrs = [
        "checksum.h",
        "clock.h",
        "event_loop.h",
        "headroom.h",
        "status.h",
        "text.h",
        "worker.h",
    ],
    linkopts = ["-pthread"],
    visibility = [
        "//capture:__pkg__",
        "//daemon:__subpackages__",
        "//proto/match:__pkg__",
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        ":size",
        "//shm",
        "@absl",
    ],
)

cc_library(
    name = "log",
    srcs = ["log.cc"],
    hdrs = ["log.h"],
    visibility = [
        "//daemon:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "@absl",
        "@spdlog",
    ],
)

cc_library(
    name = "netlink",
    srcs = ["netlink.cc"],
    hdrs = ["netlink.h"],
    visibility = ["//daemon:__subpackages__"],
    deps = [
        ":util",
        "@mnl",
    ],
)

cc_library(
    name = "link",
    srcs = ["link.cc"],
    hdrs = ["link.h"],
    visibility = [
        "//daemon:__subpackages__",
        "//tools/nicctl:__subpackages__",
    ],
    deps = [
        ":netlink",
        "//daemon/flow:address",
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
