"""The system's libraries, for WORKSPACE and MODULE.bazel alike."""

load(":cuda_headers.bzl", "cuda_headers")
load(":iceoryx.bzl", "iceoryx")
load(":system_library.bzl", "system_library")

def system_libraries(name = "system_libraries"):
    """Defines a repository for each library. MODULE.bazel must name each one too.

    Args:
      name: unused; macros conventionally have one.
    """
    cuda_headers(name = "cuda_headers")

    system_library(
        name = "absl",
        debian = "libabsl-dev",
        modules = [
            "absl_cleanup",
            "absl_flat_hash_map",
            "absl_flat_hash_set",
            "absl_status",
            "absl_statusor",
            "absl_str_format",
            "absl_strings",
        ],
    )

    system_library(
        name = "archive",
        debian = "libarchive-dev",
        modules = ["libarchive"],
    )

    system_library(
        name = "bpf",
        debian = "libbpf-dev",
        modules = ["libbpf"],
    )

    system_library(
        name = "cli11",
        debian = "libcli11-dev",
        modules = ["CLI11"],
    )

    system_library(
        name = "elf",
        debian = "libelf-dev",
        modules = ["libelf"],
    )

    system_library(
        name = "grpc",
        debian = "libgrpc++-dev",
        modules = ["grpc++"],
    )

    system_library(
        name = "gtest",
        debian = "libgtest-dev libgmock-dev",
        modules = ["gmock_main"],
    )

    system_library(
        name = "mnl",
        debian = "libmnl-dev",
        modules = ["libmnl"],
    )

    system_library(
        name = "pcap",
        debian = "libpcap-dev",
        modules = ["libpcap"],
    )

    system_library(
        name = "protobuf",
        debian = "libprotobuf-dev",
        modules = ["protobuf"],
    )

    system_library(
        name = "spdlog",
        debian = "libspdlog-dev",
        modules = ["spdlog"],
    )

    system_library(
        name = "verbs",
        debian = "libibverbs-dev",
        modules = [
            "libibverbs",
            "libmlx5",
        ],
    )

    system_library(
        name = "xdp",
        debian = "libxdp-dev",
        modules = ["libxdp"],
    )

    system_library(
        name = "zlib",
        debian = "zlib1g-dev",
        modules = ["zlib"],
    )

    system_library(
        name = "systemd",
        debian = "libsystemd-dev",
        modules = ["libsystemd"],
    )

    system_library(
        name = "toml",
        debian = "libtomlplusplus-dev",
        modules = ["tomlplusplus"],
    )

    system_library(
        name = "openssl",
        debian = "libssl-dev",
        modules = ["libcrypto"],
    )

    system_library(
        name = "prometheus",
        debian = "prometheus-cpp-dev",
        modules = ["prometheus-cpp-pull"],
    )

    # Peers, which only benchmarks link.

    system_library(
        name = "dpdk",
        debian = "libdpdk-dev",
        modules = ["libdpdk"],
        private_includes = True,
    )

    system_library(
        name = "spead2",
        if_found = "NICD_HAS_SPEAD2",
        modules = ["spead2"],
        private_includes = True,
    )

    iceoryx(name = "iceoryx")
