load("//tools/bazel:proto.bzl", "cc_grpc_proto")

exports_files(["nicd.proto"])

cc_grpc_proto(
    name = "nicd",
    src = "nicd.proto",
    visibility = [
        "//daemon:__subpackages__",
        "//proto:__subpackages__",
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
)
