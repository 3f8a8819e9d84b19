cc_library(
    name = "rpc",
    srcs = ["rpc_server.cc"],
    hdrs = ["rpc_server.h"],
    linkopts = ["-lgrpc++_reflection"],
    visibility = ["//daemon:__pkg__"],
    deps = [
        "//daemon/control/state:keeper",
        "//proto:nicd_grpc",
    ],
)
