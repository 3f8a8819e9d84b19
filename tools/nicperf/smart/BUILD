cc_library(
    name = "smart",
    srcs = [
        "backoff.cc",
        "throttle.cc",
    ],
    hdrs = [
        "backoff.h",
        "throttle.h",
    ],
    visibility = ["//tools/nicperf:__subpackages__"],
    deps = ["//base"],
)

cc_test(
    name = "smart_test",
    size = "small",
    srcs = ["smart_test.cc"],
    deps = [
        ":smart",
        "@gtest",
    ],
)
