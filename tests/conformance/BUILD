package(
    default_testonly = True,
    default_visibility = ["//tests:__subpackages__"],
)

# The shipped daemon on any rig, with readers from the shipped library.
cc_library(
    name = "station",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    copts = ["-O1"],
    deps = [
        "//client:nicd",
        "//tests/support:api",
        "//tests/support:checks",
        "//tests/support:daemon",
    ],
)
