#!/usr/bin/env bash
# test [TARGET...]      Run the tests, then those tagged asan and tsan under their sanitizers
# shellcheck source=tools/dev/common.bash
source "$(dirname "$0")/common.bash"

need_packages build test
make_scratch

flags=() targets=()
for argument in "$@"; do
  if [[ $argument == -* ]]; then flags+=("$argument"); else targets+=("$argument"); fi
done
((${#targets[@]} > 0)) || targets=(//...)

find_captures
[[ -z ${NICD_CAPTURES:-} ]] || flags+=(--test_env=NICD_CAPTURES)
find_release
[[ -z ${NICD_RELEASE:-} ]] || flags+=(--test_env=NICD_RELEASE)

# No test reads this. It keeps Bazel from reusing a result from when the machine could run less.
flags+=("--test_env=NICD_MACHINE_HAS=$(/usr/bin/python3 tools/dev/report.py --machine)")

run_tests() {
  bazel test --keep_going --test_summary=terse "--build_event_json_file=$scratch/$1" \
    "${@:2}" "${flags[@]}" "${targets[@]}"
}

has_tests_tagged() {
  local query="attr(tags, '\b$1\b', tests(set(${targets[*]})))"
  [[ -n $(bazel query --keep_going "$query" 2>/dev/null) ]]
}

readonly NO_TESTS=4 INTERRUPTED=8
failed_runs=()
for run in default asan tsan; do
  status=0
  if [[ $run == default ]]; then
    run_tests $run || status=$?
  elif has_tests_tagged $run; then
    # Without --symlink_prefix, bazel-bin would be left pointing at a sanitized build.
    run_tests $run --config=$run --test_tag_filters=$run --build_tests_only --symlink_prefix=/ ||
      status=$?
    ((status != NO_TESTS)) || status=0
  fi
  ((status != INTERRUPTED)) || die "interrupted"
  ((status == 0)) || failed_runs+=("--failed-run=$run")
done
/usr/bin/python3 tools/dev/report.py "${failed_runs[@]}" "$scratch"/{default,asan,tsan}
