#!/usr/bin/env bash
# format [FILE...]      Format C, C++ and Bazel files in place
# shellcheck source=tools/dev/common.bash
source "$(dirname "$0")/common.bash"

need_packages lint
list_files "$@"
on_files "$C_FILES" clang-format-16 -i
if command -v buildifier >/dev/null; then
  on_files "$BAZEL_FILES" buildifier
fi
