#!/usr/bin/env bash
# build [ARGUMENT...]   Build the programs and libraries, or pass arguments to bazel build
# shellcheck source=tools/dev/common.bash
source "$(dirname "$0")/common.bash"

if (($# == 0)); then
  build_product
else
  need_packages build
  bazel build "$@"
fi
