# The interface that drivers implement.
cc_library(
    name = "drivers",
    hdrs = ["driver.h"],
    visibility = [
        "//daemon/control:__subpackages__",
        "//daemon/drivers:__subpackages__",
        "//tests:__subpackages__",
        "//tools/bench:__subpackages__",
    ],
    deps = [
        "//daemon/dataplane",
        "//daemon/dataplane/send",
        "//daemon/drivers/host",
        "//daemon/flow",
        "//daemon/util",
        "@absl",
    ],
)
