# What runs: interfaces with their drivers, flows with their queues, and senders.
cc_library(
    name = "live",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//daemon:insiders"],
    deps = [
        "//daemon/control:wanted",
        "//daemon/drivers",
        "//daemon/drivers:kinds",
        "//proto/match",
    ],
)
