# Pollers, pools and fan-out. It knows no driver.
cc_library(
    name = "dataplane",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//daemon:__subpackages__",
        "//tests:__subpackages__",
        "//tools/bench:__subpackages__",
        "//tools/fuzz:__pkg__",
    ],
    deps = [
        "//daemon/util",
        "//shm",
        "@absl",
    ],
)
