# What the daemon shares with the tools. Nothing here knows of flows or of either's parts.
package(default_visibility = ["//visibility:public"])

cc_library(
    name = "base",
    srcs = [
        "address.cc",
        "size.cc",
        "text.cc",
    ],
    hdrs = [
        "address.h",
        "clock.h",
        "limits.h",
        "size.h",
        "status.h",
        "text.h",
    ],
    linkopts = ["-pthread"],
    deps = [
        "//shm",
        "@absl",
    ],
)

cc_test(
    name = "size_test",
    size = "small",
    srcs = ["size_test.cc"],
    deps = [
        ":base",
        "@gtest",
    ],
)

cc_library(
    name = "spelling",
    srcs = ["spelling.cc"],
    hdrs = ["spelling.h"],
    deps = ["@absl"],
)

cc_library(
    name = "usage",
    hdrs = ["usage.h"],
    deps = [
        ":base",
        ":spelling",
        "@cli11",
    ],
)

cc_library(
    name = "netlink",
    srcs = ["netlink.cc"],
    hdrs = ["netlink.h"],
    deps = [
        ":base",
        "@mnl",
    ],
)

cc_library(
    name = "link",
    srcs = ["link.cc"],
    hdrs = ["link.h"],
    deps = [":netlink"],
)
