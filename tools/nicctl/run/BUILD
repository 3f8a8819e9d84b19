# Ways for programs that know nothing of nicd to read from it.
cc_library(
    name = "run",
    srcs = [
        "extcap.cc",
        "program.cc",
        "program.h",
        "run.cc",
    ],
    hdrs = [
        "extcap.h",
        "run.h",
    ],
    copts = ["-O0"],
    visibility = ["//tools/nicctl:__pkg__"],
    deps = [
        "//:version",
        "//base",
        "//client:nicd",
        "//proto/match:parse",
        "//tools/nicctl:options",
        "//tools/nicctl/capture",
        "//tools/nicctl/output:text",
        "@absl",
        "@elf",
    ],
)
