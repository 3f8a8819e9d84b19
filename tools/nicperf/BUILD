cc_binary(
    name = "nicperf",
    srcs = [
        "main.cc",
        "report.cc",
        "report.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":flags",
        ":plan",
        "//base",
    ],
)

cc_library(
    name = "plan",
    srcs = ["plan.cc"],
    hdrs = ["plan.h"],
    deps = ["//tools/nicperf/engine"],
)

cc_library(
    name = "flags",
    srcs = ["flags.cc"],
    # Optimising CLI11 doubles its compile time, for code that runs once.
    copts = ["-O0"],
    deps = [
        ":plan",
        "//:version",
        "//base",
        "//base:usage",
        "@cli11",
    ],
)

cc_test(
    name = "engine_test",
    size = "small",
    srcs = ["engine_test.cc"],
    copts = ["-O0"],
    deps = [
        "//tools/nicperf/engine",
        "//tools/nicsim:embedded",
        "@gtest",
    ],
)

cc_test(
    name = "nicperf_test",
    size = "medium",
    srcs = ["nicperf_test.cc"],
    copts = ["-O0"],
    data = [
        ":nicperf",
        "//client/gpu/testing",
    ],
    deps = [
        "//tests/support:daemon",
        "@gtest",
    ],
)
