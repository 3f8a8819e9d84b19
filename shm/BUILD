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
    ],
    copts = [
        "-fno-exceptions",
        "-fvisibility=hidden",
    ],
    visibility = ["//visibility:public"],
)
