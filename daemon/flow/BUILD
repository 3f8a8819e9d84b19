# Rules as plain values.
cc_library(
    name = "flow",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = [
        "//daemon:__subpackages__",
        "//tests:__subpackages__",
        "//tools/bench:__subpackages__",
        "//tools/fuzz:__pkg__",
    ],
    deps = [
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
