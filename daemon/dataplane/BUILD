# Pollers, pools and fan-out. It knows no driver.
cc_library(
    name = "dataplane",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//daemon:insiders"],
    deps = [
        "//daemon/util",
        "//shm",
        "@absl",
    ],
)

exports_files(
    [
        "queue.cc",
        "reader.cc",
    ],
    visibility = ["//daemon/tests/fences:__pkg__"],
)
