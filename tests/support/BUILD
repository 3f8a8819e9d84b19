package(
    default_testonly = True,
    default_visibility = ["//visibility:public"],
)

cc_library(
    name = "frames",
    srcs = ["frames.cc"],
    hdrs = ["frames.h"],
)

cc_library(
    name = "igmp",
    srcs = ["igmp.cc"],
    hdrs = ["igmp.h"],
    copts = ["-O0"],
    deps = [":frames"],
)

cc_library(
    name = "one_line",
    hdrs = ["one_line.h"],
    deps = ["@protobuf"],
)

cc_library(
    name = "process",
    srcs = [
        "files.cc",
        "process.cc",
    ],
    hdrs = [
        "files.h",
        "process.h",
        "wait.h",
    ],
    copts = ["-O0"],
    deps = ["//shm"],
)

cc_library(
    name = "network",
    srcs = ["network.cc"],
    hdrs = ["network.h"],
    copts = ["-O0"],
    deps = [
        ":frames",
        ":process",
    ],
)

cc_library(
    name = "daemon",
    srcs = ["daemon.cc"],
    hdrs = ["daemon.h"],
    copts = ["-O0"],
    data = [
        "//daemon:nicd",
        "//tools/nicctl",
        "//tools/nicsim",
    ],
    deps = [
        ":process",
        "//proto:nicd",
        "//tools/nicsim:remote",
        "@gtest",
        "@protobuf",
    ],
)

cc_library(
    name = "api",
    srcs = ["api.cc"],
    hdrs = ["api.h"],
    copts = ["-O0"],
    deps = [
        "//proto:nicd_grpc",
        "@absl",
    ],
)

cc_library(
    name = "capture_file",
    srcs = ["capture_file.cc"],
    hdrs = ["capture_file.h"],
    copts = ["-O0"],
    deps = [
        ":frames",
        "@gtest",
        "@pcap",
    ],
)

cc_library(
    name = "checks",
    srcs = ["checks.cc"],
    hdrs = ["checks.h"],
    copts = ["-O1"],
    deps = [
        ":frames",
        "//proto:nicd",
        "//shm",
        "@absl",
        "@gtest",
    ],
)

cc_test(
    name = "frames_test",
    size = "small",
    srcs = ["frames_test.cc"],
    copts = ["-O0"],
    deps = [
        ":frames",
        ":process",
        "@gtest",
    ],
)

cc_binary(
    name = "hinder.so",
    srcs = ["hinder.cc"],
    linkshared = True,
)

cc_library(
    name = "hindrance",
    hdrs = ["hindrance.h"],
    data = [":hinder.so"],
    deps = [":process"],
)
