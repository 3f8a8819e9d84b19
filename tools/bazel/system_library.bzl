"""A library that the system's package manager installed, found through pkg-config."""

_BUILD = """load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "{name}",
    hdrs = glob(["include*/**/*.h"], allow_empty = True),
    defines = {defines},
    includes = {includes},
    linkopts = {linkopts},
    visibility = ["//visibility:public"],
)
"""

def _system_library_impl(ctx):
    # In a module extension, Bazel puts the extension's name before the repository's.
    name = ctx.name.replace("~", "+").split("+")[-1]
    result = ctx.execute(["pkg-config", "--cflags", "--libs"] + ctx.attr.modules)
    if result.return_code != 0 and not ctx.attr.if_found:
        fail("%s is missing: run ./dev setup, or install %s\n%s" % (name, ctx.attr.debian, result.stderr))
    defines, includes, linkopts = [], [], []
    if result.return_code == 0 and ctx.attr.if_found:
        defines.append(ctx.attr.if_found)
    for flag in result.stdout.strip().split(" "):
        if flag.startswith("-D"):
            defines.append(flag[2:])
        elif flag.startswith("-I") and flag != "-I/usr/include" and ctx.attr.private_includes:
            # Bazel accepts include directories only inside a repository.
            includes.append("include%d" % len(includes))
            ctx.symlink(flag[2:], includes[-1])
        elif flag.startswith(("-l", "-L", "-pthread")) and flag not in linkopts:
            linkopts.append(flag)
    ctx.file("BUILD", _BUILD.format(name = name, defines = defines, includes = includes, linkopts = linkopts))

system_library = repository_rule(
    _system_library_impl,
    attrs = {
        "debian": attr.string(doc = "The Debian packages to name when it is missing."),
        "if_found": attr.string(doc = "Makes it optional: a macro that is defined where it is installed."),
        "modules": attr.string_list(doc = "pkg-config's names for it."),
        "private_includes": attr.bool(doc = "Its headers lie outside the compiler's own search path."),
    },
    environ = ["PKG_CONFIG_PATH"],
    local = True,
)
