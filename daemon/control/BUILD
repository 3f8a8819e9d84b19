# The control thread's state.
cc_library(
    name = "control",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = [
        "//daemon:__pkg__",
        "//daemon/control:__subpackages__",
        "//tests:__subpackages__",
        "//tools/bench:__subpackages__",
        "//tools/fuzz:__pkg__",
    ],
    deps = [
        "//daemon/dataplane",
        "//daemon/drivers",
        "//daemon/drivers/mlx5",
        "//daemon/drivers/pcap",
        "//daemon/drivers/xdp",
        "//daemon/flow",
        "//daemon/util:log",
        "//proto:nicd",
        "@absl",
    ],
)
