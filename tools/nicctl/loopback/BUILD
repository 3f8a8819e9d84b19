cc_library(
    name = "loopback",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    copts = ["-O1"],
    visibility = ["//tools/nicctl:__pkg__"],
    deps = [
        "//client:nicd",
        "//client/gpu",
        "//base",
        "//proto:nicd",
        "//shm",
        "//tools/nicctl:control",
        "//tools/nicctl:options",
        "//tools/nicctl/output:text",
        "//tools/nicctl/send:outbox",
        "@absl",
    ],
)
