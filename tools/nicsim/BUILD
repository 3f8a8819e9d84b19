package(default_visibility = ["//visibility:public"])

cc_library(
    name = "api",
    hdrs = [
        "options.h",
        "simulator.h",
    ],
)

cc_library(
    name = "embedded",
    hdrs = ["embedded.h"],
    deps = [":api"],
    alwayslink = True,
)

cc_library(
    name = "remote",
    hdrs = ["remote.h"],
    deps = [":api"],
)
