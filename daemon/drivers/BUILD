# The interface that drivers implement, and what they share.
cc_library(
    name = "drivers",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = [
        "//daemon/control:__subpackages__",
        "//daemon/drivers:__subpackages__",
        "//tests:__subpackages__",
        "//tools/bench:__subpackages__",
    ],
    deps = [
        "//daemon/dataplane",
        "//daemon/dataplane/send",
        "//daemon/flow",
        "//daemon/util",
        "@absl",
    ],
)

cc_test(
    name = "multicast_test",
    size = "small",
    srcs = ["multicast_test.cc"],
    deps = [
        ":drivers",
        "@gtest",
    ],
)
