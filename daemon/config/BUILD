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
    visibility = [
        "//daemon:__pkg__",
        "//tools/fuzz:__pkg__",
    ],
    deps = [
        "//capture:names",
        "//daemon/control:wanted",
        "//daemon/dataplane",
        "//daemon/util:link",
        "//daemon/util:log",
        "//proto/match",
        "@toml",
    ],
)
