# Who may use the daemon's parts. Everything else gets the program alone, and shares only base/.
package_group(
    name = "insiders",
    packages = [
        "//daemon/...",
        "//tools/bench/...",
        "//tools/fuzz",
    ],
)

cc_library(
    name = "process",
    srcs = ["process.cc"],
    hdrs = ["process.h"],
    deps = ["//daemon/util"],
)

cc_binary(
    name = "nicd",
    srcs = [
        "late_listener.cc",
        "late_listener.h",
        "main.cc",
        "notify.cc",
        "notify.h",
        "options.cc",
        "options.h",
        "setup.cc",
        "setup.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":process",
        "//:version",
        "//base:usage",
        "//base/verbs",
        "//daemon/config",
        "//daemon/control",
        "//daemon/control/attach",
        "//daemon/control/metrics",
        "//daemon/control/rpc",
        "//daemon/util:log",
        "@cli11",
        "@systemd",
    ],
)
