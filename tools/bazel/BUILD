exports_files(["libraries.bzl"])
