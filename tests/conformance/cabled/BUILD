# The suite on two cabled ports, for `./dev test-hardware`. Without any, it tests its rig on veth.
cc_test(
    name = "conformance_test",
    size = "small",
    srcs = ["conformance_test.cc"],
    copts = ["-O0"],
    deps = [
        "//tests/conformance/mlx5:model_rig",
        "//tests/conformance/suite",
        "//tests/support:network",
    ],
)
