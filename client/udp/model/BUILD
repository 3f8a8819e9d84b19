# What the kernel would give a socket, and which flows have that.
cc_library(
    name = "model",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    copts = ["-fvisibility=hidden"],
    visibility = ["//client/udp:__subpackages__"],
    deps = [
        "//client/udp/wire",
        "@mnl",
    ],
)
