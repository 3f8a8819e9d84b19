cc_library(
    name = "streams",
    srcs = [
        "commands.cc",
        "merger.cc",
        "merger.h",
        "summary.cc",
        "summary.h",
    ],
    hdrs = ["streams.h"],
    visibility = ["//tools/nicctl:__pkg__"],
    deps = [
        ":payload_file",
        "//base",
        "//client/streams",
        "//tools/nicctl:options",
        "//tools/nicctl:stop",
        "//tools/nicctl/capture",
        "//tools/nicctl/capture:pcap_writer",
        "//tools/nicctl/output:text",
        "@absl",
    ],
)

cc_library(
    name = "payload_file",
    srcs = ["payload_file.cc"],
    hdrs = ["payload_file.h"],
    deps = [
        "//base",
        "//client/streams",
        "//shm",
        "@absl",
    ],
)
