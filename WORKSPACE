# For Bazel 4 to 7. Later releases read MODULE.bazel.
workspace(name = "nicd")

load("//tools/bazel:libraries.bzl", "system_libraries")
load("//tools/bazel:offline.bzl", "offline_builtins")

offline_builtins()

system_libraries()
