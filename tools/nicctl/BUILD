cc_binary(
    name = "nicctl",
    srcs = ["main.cc"],
    visibility = ["//visibility:public"],
    deps = [
        ":flags",
        "//tools/nicctl/output:text",
    ],
)

cc_library(
    name = "options",
    hdrs = ["options.h"],
    visibility = [":__subpackages__"],
    deps = [
        "//proto:settings",
        "//proto/match:options",
    ],
)

cc_library(
    name = "stop",
    srcs = ["stop.cc"],
    hdrs = ["stop.h"],
    visibility = [":__subpackages__"],
    deps = ["@absl"],
)

cc_library(
    name = "flags",
    srcs = ["flags.cc"],
    hdrs = ["flags.h"],
    # Optimising CLI11 doubles its compile time, for code that runs once.
    copts = ["-O0"],
    deps = [
        ":commands",
        "//:version",
        "//base",
        "//base:usage",
        "//proto/match:parse",
        "//shm",
        "//tools/nicctl/capture",
        "//tools/nicctl/doctor",
        "//tools/nicctl/loopback",
        "//tools/nicctl/run",
        "//tools/nicctl/send",
        "//tools/nicctl/streams",
        "//tools/nicctl/top",
        "@absl",
        "@cli11",
    ],
)

cc_library(
    name = "commands",
    srcs = ["commands.cc"],
    hdrs = ["commands.h"],
    deps = [
        ":control",
        ":options",
        ":readable_flows",
        "//capture:names",
        "//proto:nicd",
        "//proto/match",
        "//proto/match:parse",
        "//tools/nicctl/output",
        "//tools/nicctl/output:text",
        "@absl",
    ],
)

cc_library(
    name = "readable_flows",
    srcs = ["readable_flows.cc"],
    hdrs = ["readable_flows.h"],
    copts = ["-O0"],
    deps = [
        "//base",
        "//client:nicd",
        "//proto:nicd",
        "@absl",
    ],
)

cc_library(
    name = "control",
    srcs = ["control.cc"],
    hdrs = ["control.h"],
    copts = ["-O0"],
    visibility = [":__subpackages__"],
    deps = [
        ":options",
        "//base",
        "//shm",
        "@absl",
        "@grpc",
        "@protobuf",
    ],
)

cc_test(
    name = "rules_test",
    size = "small",
    srcs = ["rules_test.cc"],
    copts = ["-O0"],
    deps = [
        "//proto/match",
        "//proto/match:parse",
        "//tests/support:one_line",
        "//tools/nicctl/output",
        "@gtest",
    ],
)

cc_test(
    name = "flags_test",
    size = "small",
    srcs = ["flags_test.cc"],
    copts = ["-O0"],
    deps = [
        ":flags",
        "//proto:nicd_grpc",
        "//tests/support:one_line",
        "@absl",
        "@gtest",
    ],
)
