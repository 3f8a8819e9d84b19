exports_files([
    "README.md",
    "VERSION",
])

exports_files(glob(["docs/walkthroughs/*.md"]))

genrule(
    name = "version_h",
    srcs = ["VERSION"],
    outs = ["version.h"],
    cmd = """printf '#pragma once\\nnamespace nicd {\\ninline constexpr char kVersion[] = "%s";\\n}\\n' $$(cat $<) >$@""",
)

# "version.h", which defines nicd::kVersion.
cc_library(
    name = "version",
    hdrs = ["version.h"],
    visibility = ["//visibility:public"],
)

# The client library and what it needs of shm/, in one archive.
genrule(
    name = "static_library",
    srcs = [
        "//client:nicd",
        "//shm",
    ],
    outs = ["libnicd.a"],
    cmd = """ld -r --whole-archive -o $(@D)/libnicd.o $$(printf '%s\\n' $(SRCS) | grep -E '[.](a|lo)$$')
             ar rcsD $@ $(@D)/libnicd.o
             rm $(@D)/libnicd.o""",
    visibility = ["//visibility:public"],
)

filegroup(
    name = "python_packaging",
    srcs = [
        "MANIFEST.in",
        "VERSION",
        "pyproject.toml",
        "setup.py",
    ],
    visibility = ["//client/python/tests:__pkg__"],
)
