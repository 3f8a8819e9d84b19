cc_library(
    name = "mlx5",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//daemon:insiders"],
    deps = [
        "//base/verbs",
        "//daemon/drivers",
        "//daemon/drivers/mlx5/ring",
        "//daemon/util:log",
        "@absl",
    ],
)
