"""Gives MODULE.bazel the system's libraries. Bazel 4 cannot load this file."""

load(":libraries.bzl", "system_libraries")

def _system_impl(_ctx):
    system_libraries()

system = module_extension(_system_impl)
