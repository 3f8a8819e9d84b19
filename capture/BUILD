# Reading capture files, for the daemon to play and for nicctl to send.
package(default_visibility = [
    "//daemon:__subpackages__",
    "//tools:__subpackages__",
])

cc_library(
    name = "capture",
    srcs = [
        "ethernet.cc",
        "input.cc",
        "pcap_format.cc",
        "pcapng_format.cc",
        "reader.cc",
        "timeline.cc",
    ],
    hdrs = [
        "ethernet.h",
        "format.h",
        "input.h",
        "reader.h",
        "timeline.h",
    ],
    deps = [
        "//base",
        "@absl",
        "@archive",
        "@pcap",
    ],
)

cc_library(
    name = "names",
    srcs = ["names.cc"],
    hdrs = ["names.h"],
    deps = [
        "//shm",
        "@absl",
    ],
)

cc_test(
    name = "capture_test",
    size = "small",
    srcs = ["capture_test.cc"],
    copts = ["-O0"],
    tags = ["asan"],
    deps = [
        ":capture",
        ":names",
        "//tests/support:capture_file",
        "//tests/support:process",
        "@gtest",
    ],
)
