package(default_testonly = True)

cc_binary(
    name = "count_allocations.so",
    srcs = ["count_allocations.cc"],
    linkshared = True,
)

cc_library(
    name = "observe",
    srcs = ["observe.cc"],
    hdrs = ["observe.h"],
    copts = ["-O0"],
    data = [":count_allocations.so"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//tests/support:process"],
)
