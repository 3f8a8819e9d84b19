cc_library(
    name = "rpc",
    srcs = [
        "endpoint.cc",
        "rpc_server.cc",
    ],
    hdrs = [
        "endpoint.h",
        "rpc_server.h",
    ],
    linkopts = ["-lgrpc++_reflection"],
    visibility = ["//daemon:__pkg__"],
    deps = [
        "//daemon/control",
        "//proto:nicd_grpc",
        "@openssl",
    ],
)
