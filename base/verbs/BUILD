cc_library(
    name = "verbs",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//visibility:public"],
    deps = [
        "//base",
        "//base:link",
        "//base:netlink",
        "@absl",
        "@verbs",
    ],
)
