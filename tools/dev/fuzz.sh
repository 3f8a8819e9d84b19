#!/usr/bin/env bash
# fuzz [NAME] [SECONDS] Run one target of tools/fuzz under libFuzzer, or all (default 60 s each)
# shellcheck source=tools/dev/common.bash
source "$(dirname "$0")/common.bash"

all=()
for target in tools/fuzz/*.cc; do all+=("$(basename "$target" .cc)"); done

names=() seconds=60
for argument in "$@"; do
  if [[ $argument =~ ^(0|[1-9][0-9]{0,6})$ ]]; then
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
libraries=("${names[@]/%/.so}")
bazel build "${libraries[@]/#///tools/fuzz:lib}"
built=$(realpath bazel-bin)
clang=(clang++-16 "-fsanitize=fuzzer,address,undefined" -fno-sanitize-recover=all)
for name in "${names[@]}"; do
  # A target names the files to instrument on lines that begin "// Sources:".
  read -r -a sources <<<"$(sed -n 's|^// Sources: ||p' "tools/fuzz/$name.cc" | xargs)"
  objects=()
  for source in "${sources[@]}"; do
    objects+=("$scratch/${source//\//_}.o")
    [[ -f ${objects[-1]} ]] ||
      "${clang[@]}" -std=c++20 -O1 -g1 -DNDEBUG -I. -Iclient/include -I"$built" -c "$source" \
        -o "${objects[-1]}"
  done
  "${clang[@]}" "${objects[@]}" -Wl,--copy-dt-needed-entries "$built/tools/fuzz/lib$name.so" \
    -o "$scratch/$name"
  flags=(-max_total_time="$seconds")
  # libFuzzer takes 0 seconds as no limit. Here it runs only the inputs kept from earlier runs.
  ((seconds > 0)) || flags=(-runs=0)
  # Protobuf complains of each bad input. libFuzzer's and the sanitizers' reports still show.
  [[ $name != state ]] || flags+=(-close_fd_mask=2)
  [[ ! -f tools/fuzz/$name.dict ]] || flags+=(-dict="tools/fuzz/$name.dict")
  kept=${XDG_CACHE_HOME:-$HOME/.cache}/nicd/fuzz/$name
  mkdir -p "$kept/corpus"
  "$scratch/$name" "${flags[@]}" -artifact_prefix="$kept/" "$kept/corpus" ||
    die "$name failed; the input is in $kept"
done
