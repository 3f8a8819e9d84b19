# The table of interfaces and flows, the edits that calls and the file make, and Reconcile.
cc_library(
    name = "table",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//daemon:insiders"],
    deps = [
        "//daemon/control/live",
        "//daemon/control/state",
        "//daemon/util:log",
        "//proto:settings",
    ],
)

cc_test(
    name = "table_test",
    size = "small",
    srcs = ["table_test.cc"],
    copts = ["-O0"],
    deps = [
        ":table",
        "@gtest",
    ],
)
