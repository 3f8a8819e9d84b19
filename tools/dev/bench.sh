#!/usr/bin/env bash
# bench [NAME] [--json] Run one benchmark of tools/bench against its peers, or all of them
# shellcheck source=tools/dev/common.bash
source "$(dirname "$0")/common.bash"

all=()
for main in tools/bench/*/main.cc; do all+=("$(basename "$(dirname "$main")")"); done

names=() flags=()
for argument in "$@"; do
  if [[ $argument == --json ]]; then
    flags=(--json)
  elif [[ " ${all[*]} " == *" $argument "* ]]; then
    names+=("$argument")
  else
    die "there is no benchmark or option '$argument'; the benchmarks are: ${all[*]}"
  fi
done
((${#flags[@]} == 0 || ${#names[@]} == 1)) || die "--json needs one name out of: ${all[*]}"
((${#names[@]} > 0)) || names=("${all[@]}")

need_packages build test
bazel build "${names[@]/#///tools/bench/}" >&2
for name in "${names[@]}"; do
  "bazel-bin/tools/bench/$name/$name" "${flags[@]}"
done
