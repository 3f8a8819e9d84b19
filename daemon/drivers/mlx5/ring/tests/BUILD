cc_test(
    name = "direct_ring_test",
    size = "small",
    srcs = [
        "direct_ring_test.cc",
        "paper_card.h",
        "vector_test.cc",
    ],
    tags = ["asan"],
    deps = [
        "//daemon/drivers/mlx5/ring",
        "@gtest",
    ],
)

sh_test(
    name = "arm64_test",
    size = "small",
    srcs = ["arm64_test.sh"],
    data = ["//daemon/drivers/mlx5/ring:sources"],
)

cc_test(
    name = "send_ring_test",
    size = "small",
    srcs = ["send_ring_test.cc"],
    copts = ["-O0"],
    tags = ["asan"],
    deps = [
        "//daemon/drivers/mlx5/ring",
        "@gtest",
    ],
)
