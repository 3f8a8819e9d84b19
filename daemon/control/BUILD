package(default_visibility = ["//daemon:insiders"])

# What administrators ask for, as checked values.
cc_library(
    name = "wanted",
    srcs = [
        "access.cc",
        "spec.cc",
        "wanted.cc",
    ],
    hdrs = [
        "access.h",
        "spec.h",
        "wanted.h",
    ],
    deps = [
        "//daemon/dataplane",
        "//daemon/flow",
        "//proto:nicd",
        "@absl",
    ],
)

cc_library(
    name = "control",
    srcs = [
        "api.cc",
        "views.cc",
        "views_stats.cc",
    ],
    hdrs = [
        "api.h",
        "views.h",
    ],
    deps = ["//daemon/control/table"],
)
