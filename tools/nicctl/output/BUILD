package(default_visibility = ["//tools/nicctl:__subpackages__"])

cc_library(
    name = "text",
    srcs = ["text.cc"],
    hdrs = ["text.h"],
    deps = ["@absl"],
)

cc_library(
    name = "output",
    srcs = [
        "json.cc",
        "plan.cc",
        "table.cc",
        "views.cc",
    ],
    hdrs = [
        "json.h",
        "plan.h",
        "table.h",
        "views.h",
    ],
    copts = ["-O1"],
    deps = [
        ":text",
        "//base",
        "//proto:nicd",
        "//proto:settings",
        "@absl",
        "@protobuf",
    ],
)

cc_test(
    name = "output_test",
    size = "small",
    srcs = ["output_test.cc"],
    copts = ["-O0"],
    deps = [
        ":output",
        ":text",
        "//proto:nicd",
        "@gtest",
    ],
)
