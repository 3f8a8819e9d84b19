package(default_testonly = True)

cc_library(
    name = "tally",
    hdrs = ["tally.h"],
    deps = [
        "//client:nicd",
        "//shm",
        "//tests/support:frames",
    ],
)

cc_binary(
    name = "main",
    srcs = ["main.cc"],
    deps = [":tally"],
)

cc_library(
    name = "reader",
    srcs = ["reader.cc"],
    hdrs = ["reader.h"],
    copts = ["-O0"],
    data = [":main"],
    visibility = ["//visibility:public"],
    deps = [
        ":tally",
        "//tests/support:process",
        "@gtest",
    ],
)
