package(default_visibility = ["//visibility:public"])

cc_library(
    name = "vendor_abi",
    hdrs = [
        "cuda_abi.h",
        "level_zero_abi.h",
    ],
    visibility = [":__subpackages__"],
)

cc_library(
    name = "gpu",
    srcs = [
        "api.cc",
        "cuda.cc",
        "level_zero.cc",
        "memory.h",
    ],
    copts = ["-fvisibility=hidden"],
    linkopts = ["-ldl"],
    linkstatic = True,
    deps = [
        ":vendor_abi",
        "//client:headers",
    ],
    alwayslink = True,
)

cc_binary(
    name = "libnicd-gpu.so.1",
    linkopts = [
        "-Wl,-soname,libnicd-gpu.so.1",
        "-Wl,--version-script=$(location libnicd-gpu.lds)",
    ],
    linkshared = True,
    deps = [
        "libnicd-gpu.lds",
        ":gpu",
    ],
)
