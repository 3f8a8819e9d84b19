# Each target is an ordinary library. `./dev fuzz` puts libFuzzer in front of it, with instrumented
# copies of the files on the target's "// Sources:" lines, which take the place of the library's own.
TARGETS = {
    "attach": [
        "//daemon/control/attach",
        "//daemon/tests:stepped",
    ],
    "capture": ["//capture"],
    "cursor": ["//daemon/dataplane"],
    "datagram": ["//client/udp/wire"],
    "parse": ["//daemon/drivers/software:parse"],
    "query": ["//daemon/drivers/host"],
    "rules": [
        "//daemon/control:wanted",
        "//daemon/flow",
    ],
    "state": [
        "//daemon/control:wanted",
        "//daemon/control/state",
        "@zlib",
    ],
    "streams": ["//client/streams/tests:traffic"],
}

[cc_binary(
    name = "lib%s.so" % name,
    testonly = True,
    srcs = [
        name + ".cc",
        "require.h",
    ],
    copts = ["-O0"],
    linkshared = True,
    deps = deps,
) for name, deps in TARGETS.items()]
