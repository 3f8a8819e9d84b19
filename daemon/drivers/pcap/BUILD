# Plays capture files through the software stage.
cc_library(
    name = "pcap",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//daemon/control:__subpackages__"],
    deps = [
        "//capture",
        "//capture:names",
        "//daemon/drivers/software",
        "//daemon/util:log",
    ],
)
