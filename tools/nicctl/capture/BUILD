cc_library(
    name = "capture",
    srcs = [
        "attach.cc",
        "capture.cc",
        "filter.cc",
        "recorder.cc",
        "recorder.h",
        "summary.cc",
        "summary.h",
    ],
    hdrs = [
        "attach.h",
        "capture.h",
        "filter.h",
    ],
    visibility = ["//tools/nicctl:__subpackages__"],
    deps = [
        ":output",
        "//client:nicd",
        "//tools/nicctl:options",
        "//tools/nicctl:stop",
        "//tools/nicctl/output:text",
        "@absl",
        "@pcap",
    ],
)

cc_library(
    name = "output",
    srcs = [
        "file_names.cc",
        "finisher.cc",
        "output.cc",
    ],
    hdrs = [
        "file_names.h",
        "finisher.h",
        "output.h",
    ],
    deps = [
        ":pcap_writer",
        "//tools/nicctl:options",
        "//tools/nicctl/output:text",
        "@absl",
    ],
)

cc_library(
    name = "pcap_writer",
    srcs = [
        "pcap_writer.cc",
        "pcapng.cc",
        "reopen.cc",
        "reopen.h",
    ],
    hdrs = [
        "pcap_writer.h",
        "pcapng.h",
    ],
    visibility = ["//tools:__subpackages__"],
    deps = [
        "//:version",
        "//shm",
        "@absl",
        "@pcap",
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
