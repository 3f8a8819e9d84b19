package(default_visibility = ["//visibility:public"])

cc_library(
    name = "api",
    srcs = ["options.cc"],
    hdrs = [
        "options.h",
        "simulator.h",
    ],
)

cc_library(
    name = "model",
    srcs = glob([
        "card/*.cc",
        "kernel/*.cc",
    ]),
    hdrs = glob([
        "card/*.h",
        "kernel/*.h",
    ]),
    visibility = ["//visibility:private"],
    deps = [":api"],
    alwayslink = True,
)

cc_library(
    name = "embedded",
    srcs = ["embedded.cc"],
    hdrs = ["embedded.h"],
    deps = [
        ":api",
        ":model",
    ],
    alwayslink = True,
)

cc_library(
    name = "remote",
    hdrs = ["remote.h"],
    deps = [":api"],
)
