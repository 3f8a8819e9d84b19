cc_library(
    name = "verbs",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = [
        "//daemon:__subpackages__",
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//daemon/util",
        "//daemon/util:link",
        "//daemon/util:netlink",
        "@absl",
        "@verbs",
    ],
)
