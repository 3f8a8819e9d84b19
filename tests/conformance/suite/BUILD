# What every driver promises. It knows no driver and no model.
cc_library(
    name = "suite",
    testonly = True,
    srcs = glob(["*.cc"]),
    hdrs = ["conformance.h"],
    copts = ["-O1"],
    visibility = ["//tests/conformance:__subpackages__"],
    deps = ["//tests/conformance:testbed"],
    alwayslink = True,
)
