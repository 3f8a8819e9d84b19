#!/usr/bin/env bash
# lint [FILE...]        Check formatting, and run clang-tidy, shellcheck, flake8 and mypy
# shellcheck source=tools/dev/common.bash
source "$(dirname "$0")/common.bash"

need_packages build test lint
make_scratch
list_files "$@"

clang_tidy() {
  local path packages=()
  for path in "$@"; do
    path=$(dirname "$path")
    until [[ -f $path/BUILD ]]; do path=$(dirname "$path"); done
    packages+=("//${path#.}:all")
  done
  mapfile -t packages < <(printf '%s\n' "${packages[@]}" | sort -u)
  local quiet=(--noshow_progress '--ui_event_filters=-info')
  # Generates the headers that the sources include, and compiles nothing.
  bazel build "${quiet[@]}" --show_result=0 --output_groups=compilation_prerequisites_INTERNAL_ \
    "${packages[@]}" &&
    bazel aquery "${quiet[@]}" --output=jsonproto --noinclude_artifacts \
      "mnemonic(CppCompile, set(${packages[*]}))" >"$scratch/actions.json" &&
    /usr/bin/python3 tools/dev/tidy.py "$scratch/actions.json" "$@"
}

# Bazel 4 has only the native rules. Each release names its warnings about them differently.
check_bazel_files() {
  buildifier -mode=check -lint=warn "$@" &>"$scratch/buildifier" || true
  ! grep -v ': native-' "$scratch/buildifier"
}

mypy_without_tests() {
  local files=() path
  for path in "$@"; do
    [[ $path =~ (^|/)(tests/|test_)|_test\.py$ ]] || files+=("$path")
  done
  on_files . /usr/bin/mypy
}

failed=()
check() { on_files "${@:2}" || failed+=("$1"); }

check "clang-format (./dev format mends it)" "$C_FILES" clang-format-16 --dry-run --Werror
if command -v buildifier >/dev/null; then
  check buildifier "$BAZEL_FILES" check_bazel_files
else
  say "buildifier is not installed, so Bazel files go unchecked"
fi
check shellcheck '\.(sh|bash)$|^dev$|^\.ci/run$' /usr/bin/shellcheck --external-sources --shell=bash
check flake8 '\.py$' /usr/bin/flake8
check mypy '\.py$' mypy_without_tests
check clang-tidy "$C_FILES" clang_tidy

((${#failed[@]} == 0)) || die "lint failed: ${failed[*]}"
say "lint passed"
