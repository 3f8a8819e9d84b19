# What runs: interfaces with their drivers, flows with their queues, and senders.
cc_library(
    name = "live",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//daemon:insiders"],
    deps = [
        "//capture:names",
        "//daemon/control:wanted",
        "//daemon/drivers",
        "//daemon/drivers/mlx5",
        "//daemon/drivers/pcap",
        "//daemon/drivers/xdp",
        "//proto/match",
    ],
)
