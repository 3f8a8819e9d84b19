package(default_visibility = ["//tools/nicctl:__subpackages__"])

cc_library(
    name = "send",
    srcs = ["send.cc"],
    hdrs = ["send.h"],
    deps = [
        ":outbox",
        "//base",
        "//capture",
        "//client/streams",
        "//tools/nicctl:options",
        "//tools/nicctl:stop",
        "//tools/nicctl/output:text",
        "@absl",
    ],
)

cc_library(
    name = "outbox",
    srcs = ["outbox.cc"],
    hdrs = ["outbox.h"],
    deps = [
        "//base",
        "//client:nicd",
        "//tools/nicctl:stop",
        "@absl",
    ],
)
