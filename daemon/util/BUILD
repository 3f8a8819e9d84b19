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
