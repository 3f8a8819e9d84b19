cc_library(
    name = "config",
    srcs = [
        "config.cc",
        "match.cc",
        "match.h",
        "nesting.cc",
        "nesting.h",
        "old_spellings.cc",
        "section.cc",
        "section.h",
    ],
    hdrs = [
        "config.h",
        "old_spellings.h",
    ],
    # It runs once, and optimising it doubles its compile time.
    copts = ["-O0"],
    visibility = ["//daemon:insiders"],
    deps = [
        "//base:link",
        "//base:spelling",
        "//capture:names",
        "//daemon/control:wanted",
        "//daemon/dataplane",
        "//daemon/drivers:kinds",
        "//daemon/util:log",
        "//proto:settings",
        "//proto/match",
        "@toml",
    ],
)

cc_test(
    name = "old_spellings_test",
    size = "small",
    srcs = ["old_spellings_test.cc"],
    copts = ["-O0"],
    deps = [
        ":config",
        "@gtest",
    ],
)
