# The part of the mlx5 driver that runs on pollers.
cc_library(
    name = "ring",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    # On a lone packet's path, each of these costs more than it saves.
    copts = [
        "-fomit-frame-pointer",
        "-fno-tree-slp-vectorize",
    ],
    visibility = ["//daemon:insiders"],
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
