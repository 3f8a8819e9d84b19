load("//client/preload:defs.bzl", "preloaded_library")

# It takes libpcap's headers alone, and uses whichever library the program has loaded.
preloaded_library(
    name = "libnicd-pcap.so",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    deps = [],
)
