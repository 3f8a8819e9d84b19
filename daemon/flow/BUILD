# Rules as plain values.
cc_library(
    name = "flow",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//daemon:insiders"],
    deps = ["//daemon/util"],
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
