"""Stand-ins for the repositories that Bazel would otherwise download."""

_FORWARDED = {
    "rules_cc": ("cc", [
        "cc_binary",
        "cc_import",
        "cc_library",
        "cc_proto_library",
        "cc_test",
        "cc_toolchain",
        "cc_toolchain_suite",
    ]),
    "rules_java": ("java", [
        "java_binary",
        "java_import",
        "java_library",
        "java_runtime",
        "java_toolchain",
    ]),
    "rules_python": ("python", ["py_binary", "py_library", "py_runtime", "py_test"]),
}

def _generated_impl(ctx):
    for path, text in ctx.attr.files.items():
        ctx.file(path, text)

_generated = repository_rule(_generated_impl, attrs = {"files": attr.string_dict()})

def offline_builtins(name = "offline_builtins"):
    """Defines Bazel's implicit repositories first, so that it never fetches them.

    Args:
      name: unused; macros conventionally have one.
    """
    for repository, (package, rules) in _FORWARDED.items():
        _generated(name = repository, files = {
            "BUILD": "",
            package + "/BUILD": "",
            package + "/defs.bzl": "".join([
                "def {0}(**kwargs):\n    native.{0}(**kwargs)\n".format(rule)
                for rule in rules
            ]),
            "toolchains/BUILD": "",
        })
    _generated(name = "remote_coverage_tools", files = {"BUILD": "".join([
        'filegroup(name = "%s", visibility = ["//visibility:public"])\n' % target
        for target in ["coverage_report_generator", "lcov_merger"]
    ])})
    native.local_repository(name = "bazel_skylib", path = "/usr/share/bazel/tools/skylib")
