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
        "//proto:nicd",
        "@absl",
        "@zlib",
    ],
)

cc_library(
    name = "keeper",
    srcs = [
        "keeper.cc",
        "restore.cc",
    ],
    hdrs = ["keeper.h"],
    visibility = [
        "//daemon:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":state",
        "//daemon/control",
        "//daemon/util:log",
    ],
)
