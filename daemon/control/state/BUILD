cc_library(
    name = "state",
    srcs = ["store.cc"],
    hdrs = ["store.h"],
    visibility = ["//daemon:insiders"],
    deps = [
        "//daemon/util",
        "//daemon/util:log",
        "//proto:nicd",
        "@absl",
        "@zlib",
    ],
)
