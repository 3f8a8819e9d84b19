cc_library(
    name = "fake_daemon",
    testonly = True,
    srcs = ["fake_daemon.cc"],
    hdrs = [
        "fake_daemon.h",
        "fixture.h",
    ],
    visibility = ["//client:__subpackages__"],
    deps = [
        "//client:nicd",
        "//shm",
        "@gtest",
    ],
)

cc_test(
    name = "client_test",
    size = "small",
    srcs = [
        "attach_test.cc",
        "packet_test.cc",
        "receive_test.cc",
        "restart_test.cc",
    ],
    tags = [
        "asan",
        "tsan",
    ],
    deps = [":fake_daemon"],
)

cc_test(
    name = "quiet_test",
    size = "small",
    srcs = ["quiet_test.cc"],
    linkopts = ["-Wl,--wrap=malloc,--wrap=calloc,--wrap=clock_gettime"],
    deps = [":fake_daemon"],
)

config_setting(
    name = "asan",
    define_values = {"sanitizer": "asan"},
)

config_setting(
    name = "tsan",
    define_values = {"sanitizer": "tsan"},
)

sh_test(
    name = "abi_test",
    size = "small",
    srcs = ["abi_test.sh"],
    args = select({
        ":asan": ["sanitized"],
        ":tsan": ["sanitized"],
        "//conditions:default": [],
    }),
    data = [
        "//:libnicd.a",
        "//client:include/nicd/nicd.h",
        "//client:include/nicd/send.h",
        "//client:include/nicd/streams.h",
        "//client:libnicd.so.1",
        "//client/streams:libnicd-streams.so.1",
    ],
)

sh_test(
    name = "readme_test",
    size = "small",
    srcs = ["readme_test.sh"],
    data = [
        "//:README.md",
        "//client:examples/receiver.cc",
    ],
)

cc_test(
    name = "sender_test",
    size = "small",
    srcs = ["sender_test.cc"],
    copts = ["-O0"],
    tags = ["asan"],
    deps = [
        "//client/streams",
        "//tests/support:daemon",
        "//tests/support:frames",
    ],
)
