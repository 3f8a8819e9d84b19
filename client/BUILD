package(default_visibility = ["//visibility:public"])

exports_files(glob(["include/nicd/*"]))

# The library needs libc alone, so nothing here may call into libstdc++.
cc_library(
    name = "nicd",
    srcs = glob(["lib/*"]),
    hdrs = glob(["include/nicd/*"]),
    copts = [
        "-std=c++20",  # A workspace that depends on this one does not read our .bazelrc.
        "-fno-exceptions",
        "-fno-rtti",
        "-fvisibility=hidden",
    ],
    includes = ["include"],
    linkstatic = True,
    deps = ["//shm"],
    alwayslink = True,
)

cc_library(
    name = "headers",
    hdrs = glob(["include/nicd/*"]),
    includes = ["include"],
)

cc_library(
    name = "basics",
    hdrs = [
        "lib/clock.h",
        "lib/heap.h",
    ],
    visibility = ["//client/streams:__pkg__"],
)

cc_binary(
    name = "libnicd.so.1",
    linkopts = [
        "-Wl,-soname,libnicd.so.1",
        "-Wl,--version-script=$(location libnicd.lds)",
    ],
    linkshared = True,
    deps = [
        "libnicd.lds",
        ":nicd",
    ],
)

cc_binary(
    name = "receiver",
    srcs = ["examples/receiver.cc"],
    deps = [":nicd"],
)

exports_files(["examples/receiver.cc"])

exports_files(
    glob(["lib/*.cc"]),
    visibility = ["//daemon/tests/fences:__pkg__"],
)

cc_binary(
    name = "minimal",
    srcs = ["examples/minimal.c"],
    deps = [":nicd"],
)

cc_binary(
    name = "ab_gaps",
    srcs = ["examples/ab_gaps.cc"],
    deps = ["//client/streams"],
)

exports_files(glob(["examples/*.py"]))

# What setup.py compiles.
filegroup(
    name = "sources",
    srcs = glob([
        "include/nicd/*",
        "lib/*",
    ]),
)
