# The interface that drivers implement.
cc_library(
    name = "drivers",
    hdrs = [
        "device.h",
        "driver.h",
    ],
    visibility = ["//daemon:insiders"],
    deps = [
        "//daemon/dataplane",
        "//daemon/dataplane/send",
        "//daemon/drivers/host",
        "//daemon/flow",
        "//daemon/util",
        "//proto:nicd",
        "@absl",
    ],
)

cc_library(
    name = "kinds",
    srcs = ["kinds.cc"],
    hdrs = ["kinds.h"],
    visibility = ["//daemon:insiders"],
    deps = [
        "//daemon/drivers/mlx5",
        "//daemon/drivers/pcap",
        "//daemon/drivers/xdp",
    ],
)
