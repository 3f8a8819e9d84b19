cc_binary(
    name = "demo",
    srcs = ["main.cc"],
    deps = [
        ":traffic",
        "//client:nicd",
        "//tools/nicctl/capture:pcap_writer",
        "@absl",
    ],
)

cc_library(
    name = "traffic",
    srcs = ["traffic.cc"],
    hdrs = ["traffic.h"],
)

cc_test(
    name = "traffic_test",
    size = "small",
    srcs = ["traffic_test.cc"],
    deps = [
        ":traffic",
        "@gtest",
    ],
)
