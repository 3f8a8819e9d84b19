# `./dev fuzz` builds each file here with Clang. This rule keeps them compiling in between.
cc_library(
    name = "targets",
    testonly = True,
    srcs = glob(["*.cc"]),
    deps = ["//daemon/drivers/software:parse"],
)
