package(default_visibility = ["//tools/nicctl:__subpackages__"])

cc_library(
    name = "send",
    srcs = ["send.cc"],
    hdrs = ["send.h"],
    deps = [
        ":outbox",
        "//capture",
        "//client/streams",
        "//base",
        "//tools/nicctl:options",
        "//tools/nicctl/output:text",
        "@absl",
    ],
)

cc_library(
    name = "outbox",
    srcs = ["outbox.cc"],
    hdrs = ["outbox.h"],
    deps = [
        ":stop",
        "//client:nicd",
        "//base",
        "@absl",
    ],
)

cc_library(
    name = "stop",
    srcs = ["stop.cc"],
    hdrs = ["stop.h"],
)
