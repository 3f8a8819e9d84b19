cc_library(
    name = "top",
    srcs = [
        "screen.cc",
        "screen.h",
        "top.cc",
    ],
    hdrs = ["top.h"],
    copts = ["-O0"],
    visibility = ["//tools/nicctl:__pkg__"],
    deps = [
        ":frame",
        "//proto:nicd",
        "//tools/nicctl:control",
        "//tools/nicctl:options",
        "//tools/nicctl:stop",
        "//tools/nicctl/output:text",
        "@absl",
    ],
)

cc_library(
    name = "frame",
    srcs = ["frame.cc"],
    hdrs = ["frame.h"],
    copts = ["-O0"],
    deps = [
        "//proto:nicd",
        "//tools/nicctl/output",
        "@absl",
    ],
)

cc_test(
    name = "frame_test",
    size = "small",
    srcs = ["frame_test.cc"],
    copts = ["-O0"],
    deps = [
        ":frame",
        "//proto:nicd",
        "@absl",
        "@gtest",
    ],
)
