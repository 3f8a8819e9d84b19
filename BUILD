exports_files([
    "README.md",
    "VERSION",
])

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
