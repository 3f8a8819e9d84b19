cc_library(
    name = "process",
    srcs = ["process.cc"],
    hdrs = ["process.h"],
    visibility = ["//tools/bench:__subpackages__"],
    deps = ["//daemon/util"],
)

cc_binary(
    name = "nicd",
    srcs = [
        "main.cc",
        "options.cc",
        "options.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":process",
        "//:version",
        "//daemon/control",
        "//daemon/control/attach",
        "//daemon/control/rpc",
        "//daemon/util:log",
        "//daemon/verbs",
        "@cli11",
    ],
)
