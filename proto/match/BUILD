# How people write rules, which nicctl and the configuration file share.
package(default_visibility = [
    "//daemon/config:__pkg__",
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
    deps = ["@absl"],
)

cc_library(
    name = "match",
    srcs = ["rules.cc"],
    hdrs = ["rules.h"],
    deps = [
        ":options",
        ":parse",
        "//proto:nicd",
        "@absl",
    ],
)
