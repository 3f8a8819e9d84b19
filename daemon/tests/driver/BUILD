# The mlx5 driver on the model, in one thread that the test steps: what the conformance suite cannot
# see or time from outside.
package(default_testonly = True)

cc_library(
    name = "testbed",
    srcs = [
        "model_rig.cc",
        "tap.cc",
        "testbed.cc",
    ],
    hdrs = glob(["*.h"]),
    copts = ["-O1"],
    deps = [
        "//base/verbs",
        "//daemon/tests:stepped",
        "//tests/support:checks",
        "//tests/support:process",
        "//tools/nicsim:embedded",
    ],
)

cc_test(
    name = "driver_test",
    size = "medium",
    srcs = [
        "features_test.cc",
        "kernel_test.cc",
        "names_test.cc",
        "overload_test.cc",
        "recovery_test.cc",
    ],
    copts = ["-O1"],
    tags = ["asan"],
    deps = [
        ":testbed",
        "//daemon/drivers/mlx5",
    ],
)

cc_test(
    name = "limits_test",
    size = "medium",
    srcs = ["limits_test.cc"],
    copts = ["-O1"],
    deps = [":testbed"],
)

cc_test(
    name = "reconcile_test",
    size = "medium",
    srcs = ["reconcile_test.cc"],
    copts = ["-O0"],
    tags = ["asan"],
    deps = [":testbed"],
)

cc_test(
    name = "threads_test",
    size = "small",
    srcs = ["threads_test.cc"],
    copts = ["-O0"],
    tags = ["tsan"],
    deps = [
        "//client:nicd",
        "//daemon/control",
        "//daemon/control/attach",
        "//tests/support:capture_file",
        "//tests/support:checks",
        "//tests/support:process",
    ],
)
