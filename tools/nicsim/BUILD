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

# The hardware, which both models share.
cc_library(
    name = "card",
    srcs = glob(["card/*.cc"]),
    hdrs = glob(["card/*.h"]),
    deps = [":api"],
)

# The modelled kernel, but for the replaced C library calls.
cc_library(
    name = "model",
    srcs = glob(
        ["kernel/*.cc"],
        exclude = ["kernel/interpose.cc"],
    ),
    hdrs = glob(["kernel/*.h"]),
    deps = [":card"],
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
    name = "server",
    srcs = ["control/server.cc"],
    hdrs = ["control/server.h"],
    deps = [
        ":card",
        ":wire",
    ],
)

cc_library(
    name = "pci",
    srcs = glob(["pci/**/*.cc"]),
    hdrs = glob(["pci/**/*.h"]),
    visibility = ["//tools/nicsim/tests:__pkg__"],
    deps = [
        ":card",
        ":wire",
    ],
)

cc_library(
    name = "guest",
    srcs = glob(["guest/*.cc"]),
    hdrs = glob(["guest/*.h"]),
    deps = [
        ":pci",
        ":server",
    ],
)

# Beside the program, where it looks for them.
[genrule(
    name = "copy_" + script,
    srcs = ["guest/%s.sh" % script],
    outs = ["guest-" + script],
    cmd = "cp $< $@",
    executable = True,
    visibility = ["//visibility:public"],
) for script in [
    "image",
    "init",
]]

cc_library(
    name = "host",
    srcs = glob(
        ["host/*.cc"],
        exclude = ["host/preload.cc"],
    ),
    hdrs = glob(["host/*.h"]),
    deps = [
        ":model",
        ":server",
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
    ]) + ["simulator.h"],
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
    # Optimising CLI11 doubles its compile time, for code that runs once.
    copts = ["-O0"],
    data = [
        ":guest-image",
        ":guest-init",
        ":libnicsim.so",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":guest",
        ":host",
        ":remote",
        "@cli11",
        "@pcap",
    ],
)
