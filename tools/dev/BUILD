# Not a py_test, whose launcher wants a program named `python`, which Debian lacks.
sh_test(
    name = "report_test",
    size = "small",
    srcs = ["report_test.py"],
    data = ["report.py"],
)

sh_test(
    name = "common_test",
    size = "small",
    srcs = ["common_test.bash"],
    data = [
        "common.bash",
        "packages.txt",
        "//tools/bazel:libraries.bzl",
    ],
)
