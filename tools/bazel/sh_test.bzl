"""A test that is one script. Bazel 9 has no such rule, and Debian has no package of rules_shell."""

def _sh_test_impl(ctx):
    if len(ctx.files.srcs) != 1:
        fail("srcs must name one script")
    program = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.symlink(output = program, target_file = ctx.files.srcs[0], is_executable = True)
    runfiles = ctx.runfiles(files = ctx.files.srcs + ctx.files.data)
    for target in ctx.attr.data:
        runfiles = runfiles.merge(target[DefaultInfo].default_runfiles)
    return [DefaultInfo(executable = program, runfiles = runfiles)]

sh_test = rule(
    _sh_test_impl,
    attrs = {
        "data": attr.label_list(allow_files = True),
        "srcs": attr.label_list(allow_files = True),
    },
    test = True,
)
