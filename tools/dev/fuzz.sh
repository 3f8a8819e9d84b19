#!/usr/bin/env bash
# fuzz [NAME] [SECONDS] Run one target of tools/fuzz under libFuzzer, or all (default 60 s each)
# shellcheck source=tools/dev/common.bash
source "$(dirname "$0")/common.bash"

all=()
for target in tools/fuzz/*.cc; do all+=("$(basename "$target" .cc)"); done

names=() seconds=60
for argument in "$@"; do
  if [[ $argument =~ ^[1-9][0-9]{0,6}$ ]]; then
    seconds=$argument
  elif [[ " ${all[*]} " == *" $argument "* ]]; then
    names+=("$argument")
  else
    die "'$argument' is neither a number of seconds nor one of the targets: ${all[*]}"
  fi
done
((${#names[@]} > 0)) || names=("${all[@]}")

need_packages build fuzz
make_scratch
for name in "${names[@]}"; do
  # A target names the files and libraries it needs on a line that begins "// Sources:".
  read -r -a sources <<<"$(sed -n 's|^// Sources: ||p' "tools/fuzz/$name.cc")"
  clang++-16 -std=c++20 -O1 -g -I. -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
    "tools/fuzz/$name.cc" "${sources[@]}" -o "$scratch/$name"
  kept=${XDG_CACHE_HOME:-$HOME/.cache}/nicd/fuzz/$name
  mkdir -p "$kept/corpus"
  "$scratch/$name" -max_total_time="$seconds" -artifact_prefix="$kept/" "$kept/corpus" ||
    die "$name failed; the input is in $kept"
done
