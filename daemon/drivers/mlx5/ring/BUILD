# The part of the mlx5 driver that runs on pollers.
cc_library(
    name = "ring",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = [
        "//daemon/drivers/mlx5:__subpackages__",
        "//tools/bench:__subpackages__",
    ],
    deps = [
        "//daemon/dataplane",
        "//daemon/dataplane/send",
        "@verbs",
    ],
)

filegroup(
    name = "sources",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    visibility = ["//daemon/drivers/mlx5/ring/tests:__pkg__"],
)
