# The ABI between the daemon and its clients. It needs libc alone.
cc_library(
    name = "shm",
    srcs = [
        "attach.cc",
        "region.cc",
    ],
    hdrs = [
        "attach.h",
        "descriptor.h",
        "fd.h",
        "region.h",
        "ring.h",
        "send_ring.h",
    ],
    copts = [
        "-std=c++20",  # A workspace that depends on this one does not read our .bazelrc.
        "-fno-exceptions",
        "-fvisibility=hidden",
    ],
    visibility = ["//visibility:public"],
)

cc_test(
    name = "shm_test",
    size = "small",
    srcs = [
        "region_test.cc",
        "ring_test.cc",
    ],
    deps = [
        ":shm",
        "@gtest",
    ],
)

sh_test(
    name = "wake_test",
    size = "small",
    srcs = ["wake_test.sh"],
    data = ["wake.pml"],
)

filegroup(
    name = "sources",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    visibility = ["//client/python/tests:__pkg__"],
)
