cc_library(
    name = "attach",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = [
        "//daemon:__pkg__",
        "//tests:__subpackages__",
        "//tools/bench:__subpackages__",
        "//tools/fuzz:__pkg__",
    ],
    deps = [
        "//daemon/control",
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
