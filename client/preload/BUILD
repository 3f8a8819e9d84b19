package(default_visibility = ["//client:__subpackages__"])

exports_files([
    "preload.lds",
    "random.cc",
])

cc_library(
    name = "preload",
    hdrs = ["preload.h"],
    deps = ["//client:nicd"],
)
