cc_library(
    name = "metrics",
    srcs = [
        "families.cc",
        "families.h",
        "metrics_server.cc",
    ],
    hdrs = ["metrics_server.h"],
    visibility = ["//daemon:__pkg__"],
    deps = [
        "//:version",
        "//daemon/control",
        "@prometheus",
    ],
)
