load("//tools/bazel:proto.bzl", "cc_grpc_proto")

exports_files(["nicd.proto"])

cc_grpc_proto(
    name = "nicd",
    src = "nicd.proto",
    visibility = [
        "//daemon:__subpackages__",
        "//proto:__subpackages__",
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
)

cc_library(
    name = "settings",
    srcs = [
        "setting_values.cc",
        "settings.cc",
    ],
    hdrs = ["settings.h"],
    copts = ["-O0"],
    visibility = [
        "//daemon:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//base",
        "//proto/match:parse",
        "@protobuf",
    ],
)

cc_test(
    name = "settings_test",
    size = "small",
    srcs = ["settings_test.cc"],
    copts = ["-O0"],
    deps = [
        ":nicd",
        ":settings",
        "@gtest",
    ],
)
