# The interface that drivers implement.
cc_library(
    name = "drivers",
    hdrs = ["driver.h"],
    visibility = ["//daemon:insiders"],
    deps = [
        "//daemon/dataplane",
        "//daemon/dataplane/send",
        "//daemon/drivers/host",
        "//daemon/flow",
        "//daemon/util",
        "@absl",
    ],
)
