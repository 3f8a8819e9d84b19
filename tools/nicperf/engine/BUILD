load("//tools/bazel:proto.bzl", "cc_grpc_proto")

cc_grpc_proto(
    name = "wire",
    src = "wire.proto",
    visibility = ["//tools/nicperf:__subpackages__"],
)

# Start at session.h.
cc_library(
    name = "engine",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//tests:__subpackages__",
        "//tools/nicperf:__subpackages__",
    ],
    deps = [
        ":wire",
        "//base/verbs",
        "//client/gpu",
        "//tools/nicperf/smart",
        "@absl",
    ],
)
