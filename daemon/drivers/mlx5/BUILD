cc_library(
    name = "mlx5",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = [
        "//daemon/control:__subpackages__",
        "//tests:__subpackages__",
        "//tools/bench:__subpackages__",
    ],
    deps = [
        "//daemon/drivers",
        "//daemon/drivers/mlx5/ring",
        "//daemon/util:log",
        "//daemon/verbs",
        "@absl",
    ],
)
