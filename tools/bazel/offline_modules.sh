#!/usr/bin/env bash
# offline_modules.sh DIR: prints the options with which Bazel 8 or 9 needs no registry.
# DIR holds the modules that a C++ build runs. The others that Bazel asks for get empty stand-ins.
set -euo pipefail

readonly REAL=(bazel_features bazel_skylib platforms rules_cc rules_shell)
readonly EMPTY=(abseil-cpp apple_support buildozer protobuf rules_apple rules_java rules_license
  rules_proto rules_python rules_swift zlib)
stand_ins=${XDG_CACHE_HOME:-$HOME/.cache}/nicd/modules

for module in "${REAL[@]}"; do
  [[ -f $1/$module/MODULE.bazel ]] && continue
  echo "dev: $1 lacks $module; it must hold the sources of ${REAL[*]}" >&2
  exit 1
done

# put MODULE/FILE LINE...
put() {
  mkdir -p "$(dirname "$stand_ins/$1")"
  touch "$(dirname "$stand_ins/$1")/BUILD"
  printf '%s\n' "${@:2}" >"$stand_ins/$1"
}

for module in "${EMPTY[@]}"; do put "$module/MODULE.bazel" "module(name = '$module')"; done
# Bazel refuses to override a module that nothing asks for, and each release asks for others.
for module in "${EMPTY[@]}"; do
  [[ $module == protobuf ]] || echo "bazel_dep(name = '$module')" >>"$stand_ins/protobuf/MODULE.bazel"
done
put rules_license/rules/license.bzl \
  'def license(name, **_): native.filegroup(name = name, applicable_licenses = [])'
put protobuf/bazel/common/proto_info.bzl 'ProtoInfo = provider()'
# rules_cc asks for the oldest release of macOS to support, on Linux too.
put apple_support/xcode/xcode_config.bzl \
  'def _impl(_ctx):' \
  '    systems = ["ios", "macos", "tvos", "visionos", "watchos"]' \
  '    versions = {s + v: "1.0" for s in systems for v in ["_sdk_version", "_minimum_os_version"]}' \
  '    return [apple_common.XcodeVersionConfig(xcode_version = None, availability = "UNKNOWN",' \
  '        xcode_version_flag = None, include_xcode_execution_info = False, **versions)]' \
  'xcode_config = rule(_impl)'

for module in "${REAL[@]}"; do echo "--override_module=$module=$1/$module"; done
for module in "${EMPTY[@]}"; do echo "--override_module=$module=$stand_ins/$module"; done
echo --lockfile_mode=off
# Bazel 8 would load Java's and Python's rules for every BUILD file.
echo --incompatible_autoload_externally=
