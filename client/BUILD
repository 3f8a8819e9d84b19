cc_library(
    name = "nicd",
    hdrs = glob(["include/nicd/*"]),
    includes = ["include"],
    visibility = ["//visibility:public"],
)
