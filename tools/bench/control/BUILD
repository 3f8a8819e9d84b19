cc_binary(
    name = "control",
    testonly = True,
    srcs = ["main.cc"],
    copts = ["-O0"],
    data = [
        "//daemon:nicd",
        "//tests/support:hinder.so",
    ],
    deps = [
        "//client:nicd",
        "//tests/support:api",
        "//tests/support:frames",
        "//tests/support:hindrance",
        "//tools/bench/common",
    ],
)
