# How people write rules, which nicctl and the configuration file share.
package(default_visibility = [
    "//daemon/config:__pkg__",
    "//daemon/control/live:__pkg__",
    "//proto:__pkg__",
    "//tools:__subpackages__",
])

cc_library(
    name = "options",
    hdrs = ["options.h"],
)

cc_library(
    name = "parse",
    srcs = ["parse.cc"],
    hdrs = ["parse.h"],
    deps = [
        "//base",
        "@absl",
    ],
)

cc_library(
    name = "match",
    srcs = [
        "endpoint.cc",
        "list_file.cc",
        "rules.cc",
    ],
    hdrs = [
        "endpoint.h",
        "list_file.h",
        "rules.h",
    ],
    deps = [
        ":options",
        ":parse",
        "//base",
        "//proto:nicd",
        "@absl",
    ],
)
