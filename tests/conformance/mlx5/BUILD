# The mlx5 driver on nicsim. tests/vm/mlx5 runs the same libraries in a guest.
package(
    default_testonly = True,
    default_visibility = ["//tests:__subpackages__"],
)

cc_library(
    name = "model_rig",
    srcs = ["model_rig.cc"],
    hdrs = ["model_rig.h"],
    copts = ["-O1"],
    deps = [
        "//tests/conformance:station",
        "//tests/support:network",
    ],
)

cc_library(
    name = "faults",
    srcs = ["faults.cc"],
    hdrs = ["faults.h"],
    copts = ["-O1"],
    deps = [
        ":model_rig",
        "//tests/conformance/suite",
    ],
    alwayslink = True,
)

cc_test(
    name = "conformance_test",
    size = "medium",
    srcs = ["conformance_test.cc"],
    copts = ["-O1"],
    shard_count = 2,
    deps = [":faults"],
)
