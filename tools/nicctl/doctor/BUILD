cc_library(
    name = "doctor",
    srcs = [
        "doctor.cc",
        "gather.cc",
        "gather.h",
    ],
    hdrs = ["doctor.h"],
    copts = ["-O0"],
    visibility = ["//tools/nicctl:__pkg__"],
    deps = [
        ":checks",
        "//base",
        "//base:link",
        "//base/verbs",
        "//proto:nicd",
        "//shm",
        "//tools/nicctl:control",
        "//tools/nicctl:options",
        "//tools/nicctl/output:text",
        "@absl",
    ],
)

cc_library(
    name = "checks",
    srcs = ["checks.cc"],
    hdrs = ["checks.h"],
    copts = ["-O0"],
    deps = [
        "//base",
        "//base/verbs",
        "@absl",
    ],
)

cc_test(
    name = "checks_test",
    size = "small",
    srcs = ["checks_test.cc"],
    copts = ["-O0"],
    deps = [
        ":checks",
        "@gtest",
    ],
)
