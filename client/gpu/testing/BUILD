package(default_testonly = True)

[cc_binary(
    name = name,
    srcs = [
        "fake_device.h",
        source,
    ],
    copts = ["-O0"],
    linkopts = ["-Wl,-soname," + name],
    linkshared = True,
    deps = ["//client/gpu:vendor_abi"],
) for name, source in [
    ("libcuda.so.1", "fake_cuda.cc"),
    ("libze_loader.so.1", "fake_level_zero.cc"),
]]

# Stand-ins for the vendors' libraries, with one device each, on memfds. Put this directory in
# LD_LIBRARY_PATH, or dlopen them by path first.
filegroup(
    name = "testing",
    srcs = [
        ":libcuda.so.1",
        ":libze_loader.so.1",
    ],
    visibility = ["//visibility:public"],
)

cc_test(
    name = "gpu_test",
    size = "small",
    srcs = [
        "abi_test.cc",
        "gpu_test.cc",
    ],
    copts = ["-O0"],
    data = [":testing"],
    deps = [
        "//client/gpu",
        "//client/gpu:vendor_abi",
        "@cuda_headers",
        "@gtest",
    ],
)
