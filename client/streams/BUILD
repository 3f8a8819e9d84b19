package(default_visibility = ["//visibility:public"])

# Like libnicd, it needs libc alone. Whoever links it brings libnicd, static or shared.
cc_library(
    name = "alone",
    srcs = glob(["*/*.cc"]),
    hdrs = glob(["**/*.h"]),
    copts = [
        "-std=c++20",
        "-fno-exceptions",
        "-fno-rtti",
        "-fvisibility=hidden",
    ],
    linkstatic = True,
    visibility = ["//:__pkg__"],
    deps = [
        "//client:basics",
        "//client:headers",
    ],
    alwayslink = True,
)

cc_library(
    name = "streams",
    hdrs = glob(["**/*.h"]),
    deps = [
        ":alone",
        "//client:nicd",
    ],
)

cc_binary(
    name = "libnicd-streams.so.1",
    # In `srcs`, libnicd would get a search path into Bazel's tree.
    additional_linker_inputs = ["//client:libnicd.so.1"],
    linkopts = [
        "$(location //client:libnicd.so.1)",
        "-Wl,-rpath,$$ORIGIN",
        "-Wl,-soname,libnicd-streams.so.1",
        "-Wl,--version-script=$(location libnicd-streams.lds)",
        "-Wl,-z,defs",
    ],
    linkshared = True,
    deps = [
        "libnicd-streams.lds",
        ":alone",
    ],
)

# What setup.py compiles.
filegroup(
    name = "sources",
    srcs = glob([
        "**/*.cc",
        "**/*.h",
    ]),
)
