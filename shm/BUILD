# The ABI between the daemon and its clients. It needs libc alone.
cc_library(
    name = "shm",
    srcs = [
        "attach.cc",
        "region.cc",
        "ring_writer.cc",
        "send_ring.cc",
    ],
    hdrs = [
        "attach.h",
        "descriptor.h",
        "fd.h",
        "listing.h",
        "region.h",
        "ring.h",
        "ring_reader.h",
        "ring_writer.h",
        "send_ring.h",
        "subscribe.h",
    ],
    copts = [
        "-std=c++20",  # A workspace that depends on this one does not read our .bazelrc.
        "-fno-exceptions",
        "-fvisibility=hidden",
    ],
    visibility = ["//visibility:public"],
)

cc_test(
    name = "shm_test",
    size = "small",
    srcs = [
        "region_test.cc",
        "ring_test.cc",
    ],
    tags = [
        "asan",
        "tsan",
    ],
    deps = [
        ":shm",
        "@gtest",
    ],
)

sh_test(
    name = "wake_test",
    size = "small",
    srcs = ["spin_test.sh"],
    args = [
        "shm/wake.pml",
        "'invalid end state'",
        "NO_POLLER_FENCE",
        "NO_READER_FENCE",
        "DRAIN_LATE",
    ],
    data = ["wake.pml"],
)

sh_test(
    name = "spans_test",
    size = "small",
    srcs = ["spin_test.sh"],
    args = [
        "shm/spans.pml",
        "assertion",
        "DROP_EARLY",
        "FREE_HELD_SLOT",
        "HEAD_BEFORE_SLOT",
        "COUNT_BEFORE_SLOT",
        "COUNT_BEFORE_HEAD",
        "LONE_END_LAST",
        "RUN_PAST_HEAD",
    ],
    data = ["spans.pml"],
)

filegroup(
    name = "sources",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    visibility = ["//client/python/tests:__pkg__"],
)
