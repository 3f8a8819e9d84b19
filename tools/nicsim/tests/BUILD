cc_library(
    name = "frames",
    testonly = True,
    srcs = ["frames.cc"],
    hdrs = ["frames.h"],
    deps = ["//tools/nicsim:api"],
)

cc_library(
    name = "verbs",
    testonly = True,
    srcs = ["verbs.cc"],
    hdrs = ["verbs.h"],
    deps = [
        "//tools/nicsim:api",
        "@verbs",
    ],
)

cc_library(
    name = "process",
    testonly = True,
    srcs = ["process.cc"],
    hdrs = ["process.h"],
    data = ["//tools/nicsim"],
    deps = [
        "//tools/nicsim:remote",
        "@gtest",
    ],
)

cc_binary(
    name = "echo",
    testonly = True,
    srcs = ["echo.cc"],
    deps = [":verbs"],
)

cc_test(
    name = "model_test",
    size = "small",
    srcs = [
        "device_test.cc",
        "receive_test.cc",
        "steering_test.cc",
    ],
    deps = [
        ":frames",
        ":verbs",
        "//tools/nicsim:embedded",
        "@gtest",
    ],
)

cc_test(
    name = "firmware_test",
    size = "small",
    srcs = ["firmware_test.cc"],
    copts = ["-O0"],
    deps = [
        "//tools/nicsim:pci",
        "@gtest",
    ],
)

cc_test(
    name = "launcher_test",
    srcs = ["launcher_test.cc"],
    data = [":echo"],
    deps = [
        ":frames",
        ":process",
    ],
)

cc_test(
    name = "testpmd_test",
    srcs = ["testpmd_test.cc"],
    deps = [
        ":frames",
        ":process",
    ],
)
