# The real programs as separate processes, tested against the model of a card.
package(default_testonly = True)

# The work is done in other processes, so optimising would only lengthen the build.
COPTS = [
    "-O0",
    "-Wno-sign-compare",
]

cc_library(
    name = "fixture",
    hdrs = ["fixture.h"],
    deps = [
        "//tests/support:daemon",
        "//tests/support:frames",
        "//tests/support/reader",
    ],
)

cc_test(
    name = "behaviour_test",
    size = "medium",
    srcs = [
        "access_test.cc",
        "cable_test.cc",
        "delivery_test.cc",
        "errors_test.cc",
        "programs_test.cc",
        "protocol_test.cc",
    ],
    copts = COPTS,
    data = ["//client:receiver"],
    tags = ["asan"],
    deps = [
        ":fixture",
        "//shm",
        "//tests/support:capture_file",
        "//tests/support:network",
        "@pcap",
    ],
)

# A sanitizer would make these too slow, or change what they measure.
cc_test(
    name = "load_test",
    size = "medium",
    srcs = [
        "cost_test.cc",
        "volume_test.cc",
    ],
    copts = COPTS,
    deps = [
        ":fixture",
        "//tests/e2e/observe",
    ],
)

cc_test(
    name = "grpc_test",
    size = "small",
    srcs = ["grpc_test.cc"],
    copts = COPTS,
    deps = [
        "//tests/support:daemon",
        "@grpc",
    ],
)

cc_test(
    name = "capture_test",
    size = "medium",
    srcs = [
        "capture.h",
        "capture_test.cc",
        "reader_test.cc",
        "recorder_test.cc",
    ],
    copts = COPTS,
    tags = ["asan"],
    deps = [
        ":fixture",
        "//client:nicd",
        "@absl",
        "@pcap",
    ],
)

cc_test(
    name = "pcap_test",
    size = "medium",
    srcs = ["pcap_test.cc"],
    copts = COPTS,
    tags = ["asan"],
    deps = [
        ":fixture",
        "//client:nicd",
        "//tests/support:capture_file",
    ],
)

cc_test(
    name = "xdp_test",
    size = "medium",
    srcs = ["xdp_test.cc"],
    copts = COPTS,
    tags = ["asan"],
    deps = [
        ":fixture",
        "//tests/support:network",
    ],
)

cc_test(
    name = "network_test",
    size = "medium",
    srcs = [
        "device_test.cc",
        "snooping_test.cc",
    ],
    copts = COPTS,
    deps = [
        ":control",
        "//tests/support:igmp",
    ],
)

cc_test(
    name = "subscription_test",
    size = "medium",
    srcs = ["subscription_test.cc"],
    copts = COPTS,
    tags = ["asan"],
    deps = [
        ":control",
        "//tests/support:igmp",
    ],
)

cc_test(
    name = "loopback_test",
    size = "medium",
    srcs = ["loopback_test.cc"],
    copts = COPTS,
    data = ["//client/gpu/testing"],
    deps = [
        ":fixture",
        "//tests/support:network",
    ],
)

cc_test(
    name = "send_test",
    size = "medium",
    srcs = ["send_test.cc"],
    copts = COPTS,
    tags = ["asan"],
    deps = [
        ":fixture",
        "//client:nicd",
    ],
)

cc_test(
    name = "gpu_test",
    size = "medium",
    srcs = ["gpu_test.cc"],
    copts = COPTS,
    tags = ["asan"],
    deps = [
        ":fixture",
        "//client:nicd",
    ],
)

cc_test(
    name = "restart_test",
    size = "medium",
    srcs = ["restart_test.cc"],
    copts = COPTS,
    tags = ["asan"],
    deps = [
        ":fixture",
        "@absl",
    ],
)

cc_test(
    name = "remote_test",
    size = "medium",
    srcs = [
        "listening.h",
        "remote_test.cc",
    ],
    copts = COPTS,
    deps = [
        "//proto:nicd_grpc",
        "//tests/support:daemon",
    ],
)

cc_test(
    name = "metrics_test",
    size = "medium",
    srcs = [
        "listening.h",
        "metrics_test.cc",
    ],
    copts = COPTS,
    data = [
        "//deploy/grafana:nicd.json",
        "//deploy/prometheus:alerts.yml",
        "//deploy/prometheus:alerts_test.yml",
    ],
    deps = [
        ":fixture",
        "//client:nicd",
    ],
)

cc_test(
    name = "operator_test",
    size = "medium",
    srcs = ["operator_test.cc"],
    copts = COPTS,
    deps = [":fixture"],
)

cc_library(
    name = "control",
    hdrs = ["control.h"],
    deps = [
        ":fixture",
        "//client:nicd",
        "//tests/support:capture_file",
        "//tests/support:network",
        "@absl",
    ],
)

cc_test(
    name = "control_test",
    size = "medium",
    srcs = [
        "change_test.cc",
        "restore_test.cc",
    ],
    copts = COPTS,
    tags = ["asan"],
    deps = [":control"],
)

# Sanitizers work neither under a cap on memory nor behind a preloaded library.
cc_test(
    name = "strain_test",
    size = "medium",
    srcs = ["strain_test.cc"],
    copts = COPTS,
    deps = [
        ":control",
        "//tests/support:hindrance",
    ],
)

cc_test(
    name = "release_test",
    size = "small",
    srcs = ["release_test.cc"],
    copts = COPTS,
    deps = [":control"],
)
