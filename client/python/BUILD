# setup.py builds the same library without Bazel.
cc_binary(
    name = "nicd/libnicd-python.so",
    srcs = [
        "batch.cc",
        "send.cc",
    ],
    linkshared = True,
    deps = ["//client/streams"],
)

filegroup(
    name = "python",
    srcs = glob(["nicd/**/*.py"]) + ["nicd/py.typed"] + [":nicd/libnicd-python.so"],
    visibility = [
        "//client:__subpackages__",
        "//tests/docs:__pkg__",
    ],
)

exports_files(glob(["*.cc"]))
