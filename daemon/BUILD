cc_binary(
    name = "nicd",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    visibility = ["//visibility:public"],
    deps = [
        "//:version",
        "//daemon/control",
        "//daemon/control/attach",
        "//daemon/control/rpc",
        "//daemon/util:log",
        "//daemon/verbs",
        "@cli11",
    ],
)
