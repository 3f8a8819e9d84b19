package(default_visibility = ["//daemon:insiders"])

cc_library(
    name = "parse",
    srcs = [
        "hash.cc",
        "parse.cc",
    ],
    hdrs = [
        "hash.h",
        "parse.h",
    ],
    deps = [
        "//daemon/flow",
        "//shm",
    ],
)

# The stage that AF_XDP and capture files share.
cc_library(
    name = "software",
    srcs = [
        "classifier.cc",
        "packer.cc",
        "sink.cc",
        "sorter.cc",
        "stage.cc",
    ],
    hdrs = [
        "classifier.h",
        "frame.h",
        "handoff.h",
        "packer.h",
        "sink.h",
        "sorter.h",
        "stage.h",
    ],
    deps = [
        ":parse",
        "//daemon/drivers",
    ],
)

cc_test(
    name = "software_test",
    size = "small",
    srcs = ["software_test.cc"],
    copts = ["-O0"],
    tags = ["asan"],
    deps = [
        ":software",
        "@gtest",
    ],
)

cc_test(
    name = "stage_test",
    size = "small",
    srcs = ["stage_test.cc"],
    copts = ["-O0"],
    tags = [
        "asan",
        "tsan",
    ],
    deps = [
        ":software",
        "//tests/support:frames",
        "@gtest",
    ],
)
