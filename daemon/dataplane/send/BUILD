cc_library(
    name = "send",
    srcs = ["sender.cc"],
    hdrs = ["sender.h"],
    visibility = [
        "//daemon:__subpackages__",
        "//tests:__subpackages__",
        "//tools/bench:__subpackages__",
    ],
    deps = [
        "//daemon/dataplane",
        "//shm",
    ],
)
