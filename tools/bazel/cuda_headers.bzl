"""CUDA's cuda.h where the toolkit is installed, and otherwise an empty library."""

def _cuda_headers(repository):
    header = repository.path("/usr/local/cuda/include/cuda.h")
    if header.exists:
        repository.symlink(header, "include/cuda.h")
    repository.file("BUILD", """load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "cuda_headers",
    hdrs = glob(["include/*.h"], allow_empty = True),
    includes = ["include"],
    visibility = ["//visibility:public"],
)""")

cuda_headers = repository_rule(implementation = _cuda_headers, local = True)
