#!/usr/bin/env bash
# demo                  Run nicd on a model of the card, with two readers that verify every byte
# shellcheck source=tools/dev/common.bash
source "$(dirname "$0")/common.bash"

need_packages build
targets=(//daemon:nicd //tools/nicctl //tools/nicsim //tools/demo)
flags=()

# The demo measures nothing, so unless the real programs are built already it takes the quickest
# way to others: Clang, no optimisation, and the common headers compiled once. They have an output
# directory of their own, and are never installed.
if command -v clang-16 >/dev/null && ! bazel build --check_up_to_date "${targets[@]}" &>/dev/null; then
  say "building unoptimised programs for the demo alone; ./dev build makes the real ones"
  header=${XDG_CACHE_HOME:-$HOME/.cache}/nicd/demo.pch
  mkdir -p "${header%/*}"
  # From standard input, since Bazel would take a named file for an undeclared dependency.
  clang-16 -std=c++20 -fPIC -fstack-protector -DNDEBUG -w -fpch-instantiate-templates \
    -x c++-header - -o "$header" <tools/demo/precompiled.h
  flags=(--platform_suffix=demo --symlink_prefix=/ --repo_env=CC=clang-16 '--per_file_copt=.*@-O0,-w'
    "--per_file_copt=//(base|capture|daemon|proto|tools)[/:].*[.]cc,-interpose@-include-pch,$header")
fi
bazel build "${flags[@]}" "${targets[@]}"
bin=$(bazel info "${flags[@]}" bazel-bin)
PATH=$bin/daemon:$bin/tools/nicctl:$bin/tools/nicsim:$bin/tools/demo:$PATH exec tools/demo/run.sh
