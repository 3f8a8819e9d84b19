package(default_testonly = True)

# Second copies of the files that hold the wake-up protocols. With this flag the compiler turns each
# atomic operation into a call, which store_buffer.cc answers in place of ThreadSanitizer.
cc_library(
    name = "instrumented",
    srcs = [
        "//client:lib/reader.cc",
        "//client:lib/sender.cc",
        "//daemon/dataplane:queue.cc",
        "//daemon/dataplane:reader.cc",
        "//daemon/dataplane/send:sender.cc",
    ],
    copts = [
        "-fsanitize=thread",
        "-Wno-tsan",
        "--param=tsan-instrument-func-entry-exit=0",
    ],
    deps = [
        "//client:nicd",
        "//daemon/dataplane/send",
    ],
    alwayslink = True,
)

cc_test(
    name = "fences_test",
    size = "small",
    srcs = [
        "fences_test.cc",
        "store_buffer.cc",
        "store_buffer.h",
    ],
    copts = ["-O0"],
    # The first definition wins, which is the instrumented one.
    linkopts = ["-Wl,--allow-multiple-definition"],
    deps = [
        ":instrumented",
        "//daemon/control/attach",
        "//daemon/tests:stepped",
        "//tests/support:frames",
        "//tests/support:process",
        "//tools/nicsim:embedded",
        "@gtest",
    ],
)
