"""iceoryx's C binding, which has no pkg-config file."""

def _iceoryx(repository):
    headers = repository.path("/usr/include/iceoryx")
    if not headers.exists:
        fail("iceoryx is missing: run ./dev setup, or install libiceoryx-binding-c-dev")
    for version in headers.readdir():
        repository.symlink(version, version.basename)
    repository.file("BUILD", """load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "iceoryx",
    hdrs = glob(["v*/iceoryx_binding_c/**"]),
    includes = glob(["v*"], exclude_directories = 0),
    linkopts = ["-liceoryx_binding_c"],
    visibility = ["//visibility:public"],
)""")

iceoryx = repository_rule(implementation = _iceoryx, local = True)
