# From frames to datagrams, and from those to a program's buffers.
cc_library(
    name = "wire",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    copts = ["-fvisibility=hidden"],
    visibility = [
        "//client/udp:__subpackages__",
        "//tools/fuzz:__pkg__",
    ],
    deps = ["//client/preload"],
)
