#!/usr/bin/env bash
# soak [--seed N] [--packets N] [--faults N] [SETUP...] Run the fault campaign of docs/internals/testing.md
# shellcheck source=tools/dev/common.bash
source "$(dirname "$0")/common.bash"

need_packages build test
bazel build //tests/soak
exec bazel-bin/tests/soak/soak "$@"
