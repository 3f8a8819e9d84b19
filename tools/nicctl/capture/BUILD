cc_library(
    name = "capture",
    srcs = ["capture.cc"],
    hdrs = ["capture.h"],
    visibility = ["//tools/nicctl:__pkg__"],
    deps = [
        ":output",
        "//client:nicd",
        "//tools/nicctl:options",
        "//tools/nicctl/output:text",
        "@absl",
    ],
)

cc_library(
    name = "output",
    srcs = ["output.cc"],
    hdrs = ["output.h"],
    deps = [
        ":pcap_writer",
        "//tools/nicctl:options",
        "@absl",
    ],
)

cc_library(
    name = "pcap_writer",
    srcs = ["pcap_writer.cc"],
    hdrs = ["pcap_writer.h"],
    visibility = ["//tools:__subpackages__"],
    deps = [
        "//shm",
        "@absl",
    ],
)

cc_test(
    name = "pcap_writer_test",
    size = "small",
    srcs = ["pcap_writer_test.cc"],
    copts = ["-O0"],
    deps = [
        ":pcap_writer",
        "@gtest",
        "@pcap",
    ],
)
