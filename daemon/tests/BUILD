package(default_testonly = True)

cc_library(
    name = "stepped",
    srcs = ["stepped.cc"],
    hdrs = ["stepped.h"],
    copts = ["-O1"],
    visibility = ["//daemon:insiders"],
    deps = ["//daemon/control"],
)
