"""Libraries that `nicctl run` preloads into programs that know nothing of nicd."""

load("@rules_cc//cc:defs.bzl", "cc_binary")

def preloaded_library(name, srcs, deps):
    cc_binary(
        name = name,
        srcs = srcs + ["//client/preload:random.cc"],
        copts = ["-fvisibility=hidden"],
        linkopts = [
            # The program may come with an older or a newer libstdc++ than ours.
            "-l:libstdc++.a",
            "-Wl,--exclude-libs,ALL",
            "-Wl,--gc-sections",
            "-Wl,--version-script=$(location //client/preload:preload.lds)",
        ],
        linkshared = True,
        visibility = ["//visibility:public"],
        deps = deps + [
            "//client/preload",
            "//client/preload:preload.lds",
        ],
    )
