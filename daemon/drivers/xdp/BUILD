# The AF_XDP driver, for any Ethernet device.

# BPF has no headers of its own for <asm/...>, so it borrows the host's.
genrule(
    name = "select_bpf",
    srcs = [
        "maps.h",
        "select.bpf.c",
    ],
    outs = ["select.skel.h"],
    cmd = """$$(command -v clang-16 || echo clang) -target bpf \\
        -O2 -g -fdebug-compilation-dir=. -Wall -Wextra -Werror \\
        -I. -idirafter /usr/include/$$(gcc -print-multiarch) \\
        -c $(location select.bpf.c) -o $@.o &&
        PATH=$$PATH:/usr/sbin bpftool gen skeleton $@.o name select_bpf >$@ && rm $@.o""",
)

cc_library(
    name = "xdp",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ) + ["select.skel.h"],
    hdrs = glob(["*.h"]),
    visibility = ["//daemon:insiders"],
    deps = [
        "//base:link",
        "//base:netlink",
        "//base/verbs",
        "//daemon/dataplane/send",
        "//daemon/drivers",
        "//daemon/drivers/software",
        "//daemon/util:log",
        "@absl",
        "@bpf",
        "@xdp",
    ],
)

cc_test(
    name = "checksum_test",
    size = "small",
    srcs = ["checksum_test.cc"],
    copts = ["-O0"],
    tags = ["asan"],
    deps = [
        ":xdp",
        "//tests/support:frames",
        "@gtest",
    ],
)

cc_test(
    name = "drops_test",
    size = "small",
    srcs = ["drops_test.cc"],
    copts = ["-O0"],
    deps = [
        ":xdp",
        "@gtest",
    ],
)

cc_test(
    name = "select_test",
    size = "medium",
    srcs = ["select_test.cc"],
    copts = ["-O0"],
    deps = [
        "//daemon/drivers/software:parse",
        "//tests/conformance/xdp:veth_rig",
        "//tests/support:checks",
    ],
)
