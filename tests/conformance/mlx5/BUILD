# The mlx5 driver on the card model.
package(default_testonly = True)

cc_library(
    name = "model_rig",
    srcs = ["model_rig.cc"],
    hdrs = ["model_rig.h"],
    copts = ["-O1"],
    deps = [
        "//daemon/verbs",
        "//tests/conformance:testbed",
        "//tools/nicsim:embedded",
    ],
)

cc_test(
    name = "conformance_test",
    size = "medium",
    srcs = ["conformance_test.cc"],
    copts = ["-O1"],
    deps = [
        ":model_rig",
        "//tests/conformance/suite",
    ],
)

cc_test(
    name = "driver_test",
    size = "small",
    srcs = [
        "features_test.cc",
        "recovery_test.cc",
    ],
    copts = ["-O1"],
    tags = ["asan"],
    deps = [":model_rig"],
)

cc_test(
    name = "limits_test",
    size = "medium",
    srcs = ["limits_test.cc"],
    copts = ["-O1"],
    deps = [":model_rig"],
)
