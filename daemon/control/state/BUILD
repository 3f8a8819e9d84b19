cc_library(
    name = "state",
    srcs = ["store.cc"],
    hdrs = ["store.h"],
    visibility = [
        "//daemon:__subpackages__",
        "//tests:__subpackages__",
        "//tools/fuzz:__pkg__",
    ],
    deps = [
        "//daemon/util",
        "//daemon/util:log",
        "//proto:nicd",
        "@absl",
        "@zlib",
    ],
)
