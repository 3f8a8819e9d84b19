# Plays capture files through the software stage.
cc_library(
    name = "pcap",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//daemon/config:__pkg__",
        "//daemon/control:__subpackages__"],
    deps = [
        "//daemon/drivers/software",
        "//daemon/util:log",
        "@pcap",
    ],
)
