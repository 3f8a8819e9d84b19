#!/bin/bash
# Runs need_packages on made-up systems: one without apt, and one whose apt lacks some packages.
set -euo pipefail

bin=$TEST_TMPDIR/bin
export STATE=$TEST_TMPDIR
mkdir "$bin"
for name in awk bash cat comm dirname env fold grep sed sort tr; do
  ln -s "$(type -P $name)" "$bin"
done

# program NAME BODY
program() {
  printf '#!/bin/bash\n%s\n' "$2" >"$bin/$1"
  chmod +x "$bin/$1"
}

# need IS_DEBIAN_12 GROUP: leaves the messages and apt-get's commands in $said.
need() {
  status=0
  said=$(PATH=$bin BAZEL=no-bazel bash -c \
    "source tools/dev/common.bash; on_debian_12() { $1; }; need_packages $2" 2>&1) || status=$?
}

check() {
  "$@" && return
  printf 'line %s failed, with status %s, after:\n%s\n' "${BASH_LINENO[0]}" "$status" "$said"
  exit 1
}
has() { [[ $said =~ $1 ]]; }
lacks() { ! has "$1"; }

program g++ true
# shellcheck disable=SC2016
program pkg-config '[[ $2 != spdlog && $2 != absl_status && $2 != libdpdk ]]'
need false build
check test $status = 0
check has 'has no apt.*libspdlog-dev'
check has $'programs are missing:\n  no-bazel protoc grpc_cpp_plugin python3 clang( bpftool)?\n'  # /usr/sbin is the host's.
check has $'these libraries:\n  absl_status spdlog$'

program sudo '"$@"'
program dpkg-query "sed 's/^/installed /' \"\$STATE/installed\""
program apt-cache "$(
  cat <<'END'
for name in "${@:4}"; do
  case $name in
    *-16 | *-16-dev) ;;
    prometheus-cpp-dev) printf '%s:\n  Candidate: (none)\n' "$name" ;;
    *) printf '%s:\n  Candidate: 1\n' "$name" ;;
  esac
done
END
)"
program apt-get "$(
  cat <<'END'
echo "apt-get $*"
[[ $4 == install ]] || exit 0
[[ ! $* =~ -16|prometheus-cpp-dev ]] || exit 100
printf '%s\n' "${@:7}" >>"$STATE/installed"
END
)"
touch "$STATE/installed"

need false build
check test $status = 0
check has $'going on without them:\n  prometheus-cpp-dev\n'
check grep -qx clang "$STATE/installed"
check grep -qx libspdlog-dev "$STATE/installed"

# With all that apt offers installed, it is not run again.
need false build
check test $status = 0
check has prometheus-cpp-dev
check lacks apt-get

# On Debian 12 every package exists, so one that does not install is an error.
need true build
check test $status = 1
check has 'could not install.*clang-16'
