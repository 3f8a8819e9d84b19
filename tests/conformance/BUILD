package(
    default_testonly = True,
    default_visibility = ["//tests/conformance:__subpackages__"],
)

# The daemon's control and data planes in the test's own thread, on any rig.
cc_library(
    name = "testbed",
    srcs = [
        "tap.cc",
        "testbed.cc",
    ],
    hdrs = [
        "rig.h",
        "tap.h",
        "testbed.h",
    ],
    copts = ["-O1"],
    deps = [
        "//daemon/control",
        "//tests/support:frames",
        "@gtest",
    ],
)
