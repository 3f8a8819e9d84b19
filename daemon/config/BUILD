cc_library(
    name = "config",
    srcs = [
        "config.cc",
        "match.cc",
        "match.h",
        "nesting.cc",
        "nesting.h",
        "section.cc",
        "section.h",
    ],
    hdrs = ["config.h"],
    # It runs once, and optimising it doubles its compile time.
    copts = ["-O0"],
    visibility = ["//daemon:insiders"],
    deps = [
        "//capture:names",
        "//daemon/control:wanted",
        "//daemon/dataplane",
        "//base:link",
        "//daemon/util:log",
        "//proto/match",
        "@toml",
    ],
)
