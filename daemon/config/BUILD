cc_library(
    name = "config",
    srcs = [
        "config.cc",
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
        "//daemon/control:wanted",
        "//daemon/drivers/pcap",
        "//daemon/util:log",
        "//proto/match",
        "@toml",
    ],
)
