# The fault campaign. The test is its short form; `./dev soak` runs the full one.
package(default_testonly = True)

cc_library(
    name = "rig",
    srcs = ["rig.cc"],
    hdrs = [
        "rig.h",
        "setup.h",
        "wire.h",
    ],
    copts = ["-O0"],
    deps = [
        "//proto:nicd_grpc",
        "//tests/support:daemon",
        "//tests/support:frames",
        "//tools/nicsim:remote",
        "@grpc",
    ],
)

cc_test(
    name = "soak",
    size = "medium",
    srcs = [
        "campaign.cc",
        "campaign.h",
        "clients.cc",
        "clients.h",
        "ledger.cc",
        "ledger.h",
        "main.cc",
        "stream.cc",
        "stream.h",
        "traffic.cc",
        "wire.cc",
    ],
    args = [
        "--packets=3000000",
        "--faults=800",
    ],
    deps = [
        ":rig",
        "//client:nicd",
        "//shm",
        "//tests/support:frames",
        "//tests/support:network",
        "//tests/support:process",
    ],
)
