"""C++ code for a .proto file, from the system's protoc."""

load("@rules_cc//cc:defs.bzl", "cc_library")

def cc_grpc_proto(name, src, visibility):
    """Defines NAME (the messages) and NAME_grpc (the service), apart because gRPC is slow to compile.

    Args:
      name: the messages' library.
      src: the .proto file.
      visibility: of both libraries.
    """
    stem = src[:-len(".proto")]
    native.genrule(
        name = name + "_sources",
        srcs = [src],
        outs = [stem + suffix for suffix in [".pb.h", ".pb.cc", ".grpc.pb.h", ".grpc.pb.cc"]],
        cmd = "protoc -I. --cpp_out=$(GENDIR) --grpc_out=$(GENDIR) " +
              "--plugin=protoc-gen-grpc=$$(command -v grpc_cpp_plugin) $<",
    )
    cc_library(
        name = name,
        srcs = [stem + ".pb.cc"],
        hdrs = [stem + ".pb.h"],
        copts = ["-w", "-O1"],
        visibility = visibility,
        deps = ["@protobuf"],
    )
    cc_library(
        name = name + "_grpc",
        srcs = [stem + ".grpc.pb.cc"],
        hdrs = [stem + ".grpc.pb.h"],
        copts = ["-w", "-O0"],
        visibility = visibility,
        deps = [name, "@grpc"],
    )
