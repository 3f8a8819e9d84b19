package(
    default_testonly = True,
    default_visibility = ["//visibility:public"],
)

cc_library(
    name = "frames",
    srcs = ["frames.cc"],
    hdrs = ["frames.h"],
)
