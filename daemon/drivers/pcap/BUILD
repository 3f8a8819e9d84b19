# Plays capture files through the software stage.
cc_library(
    name = "pcap",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//daemon:insiders"],
    deps = [
        "//base:link",
        "//capture",
        "//capture:names",
        "//daemon/drivers/software",
        "//daemon/util:log",
    ],
)
