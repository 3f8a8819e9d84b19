package(default_visibility = ["//visibility:private"])

# The preloaded library also goes into programs built without a sanitizer, so it is never built
# with one. Tests that embed the model do check it.
[config_setting(
    name = sanitizer,
    define_values = {"sanitizer": sanitizer},
) for sanitizer in [
    "asan",
    "tsan",
]]

cc_library(
    name = "api",
    srcs = ["options.cc"],
    hdrs = [
        "options.h",
        "simulator.h",
    ],
    visibility = ["//visibility:public"],
)

# All but the replaced C library calls.
cc_library(
    name = "model",
    srcs = glob(
        [
            "card/*.cc",
            "kernel/*.cc",
        ],
        exclude = ["kernel/interpose.cc"],
    ),
    hdrs = glob([
        "card/*.h",
        "kernel/*.h",
    ]),
    deps = [":api"],
)

cc_library(
    name = "interpose",
    srcs = ["kernel/interpose.cc"],
    deps = [":model"],
    alwayslink = True,
)

cc_library(
    name = "wire",
    srcs = ["control/wire.cc"],
    hdrs = [
        "control/wire.h",
        "kernel/handles.h",
    ],
    deps = [":api"],
)

cc_library(
    name = "host",
    srcs = glob(
        ["host/*.cc"],
        exclude = ["host/preload.cc"],
    ) + ["control/server.cc"],
    hdrs = glob(["host/*.h"]) + ["control/server.h"],
    deps = [
        ":model",
        ":wire",
    ],
)

cc_library(
    name = "embedded",
    srcs = ["embedded.cc"],
    hdrs = ["embedded.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":api",
        ":interpose",
        ":model",
    ],
    alwayslink = True,
)

cc_library(
    name = "remote",
    srcs = ["remote.cc"],
    hdrs = ["remote.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":api",
        ":wire",
    ],
)

cc_library(
    name = "preload",
    srcs = ["host/preload.cc"],
    deps = [
        ":host",
        ":interpose",
    ],
    alwayslink = True,
)

cc_library(
    name = "preload_unsanitized",
    srcs = glob([
        "card/*",
        "control/*",
        "host/*.cc",
        "host/*.h",
        "kernel/*",
        "options.*",
        "simulator.h",
    ]),
    copts = ["-fno-sanitize=all"],
    # Without the default libraries, the compiler adds no sanitizer's either.
    linkopts = ["-nodefaultlibs -lstdc++ -lgcc_s -lgcc -lc"],
    tags = ["manual"],
    alwayslink = True,
)

cc_binary(
    name = "libnicsim.so",
    linkopts = ["-Wl,--version-script=$(location host/exports.lds)"],
    linkshared = True,
    visibility = ["//visibility:public"],
    deps = ["host/exports.lds"] + select({
        ":asan": [":preload_unsanitized"],
        ":tsan": [":preload_unsanitized"],
        "//conditions:default": [":preload"],
    }),
)

cc_binary(
    name = "nicsim",
    srcs = glob(["cli/*"]),
    data = [":libnicsim.so"],
    visibility = ["//visibility:public"],
    deps = [
        ":host",
        ":remote",
        "@pcap",
    ],
)
