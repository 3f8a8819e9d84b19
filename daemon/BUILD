cc_library(
    name = "process",
    srcs = ["process.cc"],
    hdrs = ["process.h"],
    visibility = ["//tools:__subpackages__"],
    deps = ["//daemon/util"],
)

cc_binary(
    name = "nicd",
    srcs = [
        "late_listener.cc",
        "late_listener.h",
        "main.cc",
        "notify.cc",
        "notify.h",
        "options.cc",
        "options.h",
        "setup.cc",
        "setup.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":process",
        "//:version",
        "//daemon/config",
        "//daemon/control",
        "//daemon/control/attach",
        "//daemon/control/metrics",
        "//daemon/control/rpc",
        "//daemon/util:log",
        "//daemon/verbs",
        "@cli11",
        "@systemd",
    ],
)
