cc_library(
    name = "attach",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//daemon:insiders"],
    deps = [
        "//daemon/control/table",
        "//daemon/util:log",
        "//shm",
    ],
)

cc_test(
    name = "client_socket_test",
    size = "small",
    srcs = ["client_socket_test.cc"],
    deps = [
        ":attach",
        "@gtest",
    ],
)

cc_test(
    name = "session_test",
    size = "small",
    srcs = ["session_test.cc"],
    copts = ["-O0"],
    deps = [
        ":attach",
        "@gtest",
    ],
)
