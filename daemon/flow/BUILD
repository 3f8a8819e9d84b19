cc_library(
    name = "address",
    srcs = ["address.cc"],
    hdrs = ["address.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//daemon/util",
        "@absl",
    ],
)

# Rules as plain values.
cc_library(
    name = "flow",
    srcs = glob(
        ["*.cc"],
        exclude = [
            "*_test.cc",
            "address.cc",
        ],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = ["address.h"],
    ),
    visibility = [
        "//daemon:__subpackages__",
        "//tests:__subpackages__",
        "//tools/bench:__subpackages__",
        "//tools/fuzz:__pkg__",
    ],
    deps = [
        ":address",
        "//daemon/util",
        "@absl",
    ],
)

cc_test(
    name = "flow_test",
    size = "small",
    srcs = ["flow_test.cc"],
    deps = [
        ":flow",
        "@gtest",
    ],
)
