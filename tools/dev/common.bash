# Sourced by every command. It moves to the repository's root.
set -euo pipefail

caller_dir=$PWD
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

# Messages go to stderr, so that a command's stdout holds only its result.
say() { echo "dev: $*" >&2; }

die() {
  say "$*"
  exit 1
}

# A path that the user gave, made absolute.
from_caller() { (cd "$caller_dir" && realpath --canonicalize-missing -- "$1"); }

# A new directory in $scratch, which goes when the command ends.
make_scratch() {
  scratch=$(mktemp -d -t nicd.XXXXXX)
  trap 'rm -rf "$scratch"' EXIT
}

# Debian 12 is the system whose packages packages.txt names, and whose compiler gives no warning.
on_debian_12() { grep -qsx 'PRETTY_NAME="Debian GNU/Linux 12 .*' /etc/os-release; }

# Prints the packages of the named groups of packages.txt.
packages_of() {
  awk -v groups=" $* " 'index(groups, " " $1 " ") { for (i = 2; i <= NF; i++) print $i }' \
    tools/dev/packages.txt | sort -u
}

# say_list HEADING WORD...
say_list() {
  say "$1"
  echo "${*:2}" | fold --spaces --width=96 | sed 's/^/  /; s/ $//' >&2
}

# Names the programs and libraries that a build needs and cannot find, however they were installed.
say_what_the_build_lacks() {
  local name commands=() libraries=()
  for name in "$bazel_program" "${CC:-g++}" pkg-config protoc grpc_cpp_plugin python3; do
    type -P "$name" >/dev/null || commands+=("$name")
  done
  type -P clang-16 >/dev/null || type -P clang >/dev/null || commands+=(clang)
  PATH=$PATH:/usr/sbin type -P bpftool >/dev/null || commands+=(bpftool)
  # The modules that libraries.bzl lists before those that only benchmarks link.
  for name in $(sed -n '/# Peers/q; /modules = /{:more; /]/!{N; b more}; p}' tools/bazel/libraries.bzl |
    grep -o '"[^"]*"' | tr -d '"'); do
    pkg-config --exists "$name" 2>/dev/null || libraries+=("$name")
  done
  ((${#commands[@]} == 0)) || say_list "these programs are missing:" "${commands[@]}"
  ((${#libraries[@]} == 0)) || say_list "pkg-config does not find these libraries:" "${libraries[@]}"
}

# Prints those of the named packages that apt can install.
offered_by_apt() {
  LC_ALL=C apt-cache -o APT::Cmd::Pattern-Only=true policy "$@" |
    awk '/^[^ ]/ { name = $1; sub(/:.*/, "", name) } $1 == "Candidate:" && $2 != "(none)" { print name }' |
    sort -u
}

can_be_root() { ((EUID == 0)) || type -P sudo >/dev/null; }

apt_get() {
  local sudo=()
  ((EUID == 0)) || sudo=(sudo)
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@" >&2
}

# Installs those packages of the named groups of packages.txt that are missing. On another system
# than Debian 12, it lists what it cannot install, and lets the command try with what is there.
need_packages() {
  local wanted missing absent
  wanted=$(packages_of "$@")
  [[ -n $wanted ]] || die "tools/dev/packages.txt has no group $*"
  if ! type -P dpkg-query >/dev/null || ! type -P apt-get >/dev/null; then
    say_list "this system has no apt; install its equivalents of these Debian 12 packages:" "${wanted//$'\n'/ }"
    [[ " $* " != *" build "* ]] || say_what_the_build_lacks
    return
  fi
  # Any clang compiles the XDP program.
  on_debian_12 || type -P clang-16 >/dev/null || wanted=$(sort -u <<<"${wanted/clang-16/clang}")
  mapfile -t missing < <(comm -23 <(echo "$wanted") <(
    dpkg-query --show --showformat '${db:Status-Status} ${Package}\n' |
      sed -n 's/^installed //p' | sort -u
  ))
  ((${#missing[@]} > 0)) || return 0

  # A package that this release lacks stays missing, and must not cost every command an update.
  if on_debian_12 || [[ -z $(apt-get indextargets) || -n $(offered_by_apt "${missing[@]}") ]]; then
    ! can_be_root || apt_get update || say "apt-get update failed; trying the lists already here"
  fi
  if ! on_debian_12; then
    mapfile -t absent < <(comm -23 <(printf '%s\n' "${missing[@]}") <(offered_by_apt "${missing[@]}"))
    mapfile -t missing < <(offered_by_apt "${missing[@]}")
    ((${#absent[@]} == 0)) ||
      say_list "apt does not offer these Debian 12 packages; going on without them:" "${absent[@]}"
    ((${#missing[@]} > 0)) || return 0
  fi
  can_be_root || die "as root, run: apt-get install ${missing[*]}"
  say "installing ${missing[*]}"
  apt_get install --yes --no-install-recommends "${missing[@]}" ||
    die "could not install the packages; as root, run: apt-get install ${missing[*]}"
}

bazel_program=${BAZEL:-/usr/bin/bazel}
[[ -n ${BAZEL:-} || -x $bazel_program ]] || bazel_program=bazel
[[ $bazel_program != */* ]] || bazel_program=$(from_caller "$bazel_program")
bazel_modules=${BAZEL_MODULES:+$(from_caller "$BAZEL_MODULES")}

# Options that go before Bazel's command.
bazel_startup=()

# bazel COMMAND ARGUMENT...
bazel() {
  local flags=()
  type -P "$bazel_program" >/dev/null || die "there is no $bazel_program; install Bazel, or set BAZEL=PATH"
  if [[ -n $bazel_modules ]]; then
    mapfile -t flags < <(bash tools/bazel/offline_modules.sh "$bazel_modules")
    ((${#flags[@]} > 0)) || die "cannot use BAZEL_MODULES=$bazel_modules"
  elif [[ $bazel_program != /usr/bin/bazel && $(command "$bazel_program" --version 2>&1) == *"bazel 7."* ]]; then
    # Bazel 7 can still read WORKSPACE, which needs no network.
    flags=(--noenable_bzlmod)
  fi
  if [[ $1 =~ ^(build|run|test)$ ]] && ! on_debian_12; then flags+=(--config=other-compiler); fi
  command "$bazel_program" "${bazel_startup[@]}" "$1" "${flags[@]}" "${@:2}"
}

# Builds all that `./dev install` installs.
build_product() {
  need_packages build
  bazel build //daemon:nicd //tools/nicctl //tools/nicperf //tools/nicsim //tools/nicsim:libnicsim.so \
    //tools/nicsim:guest-{image,init} //client:libnicd.so.1 //:libnicd.a //client/gpu:libnicd-gpu.so.1 \
    //client/streams:libnicd-streams.so.1 //client/pcap:libnicd-pcap.so //client/udp:libnicd-udp.so \
    //client/python
}

# Exports NICD_CAPTURES, a directory of real captures, if the user names one or ../shared has one.
find_captures() {
  if [[ -n ${NICD_CAPTURES:-} ]]; then
    NICD_CAPTURES=$(from_caller "$NICD_CAPTURES")
    [[ -d $NICD_CAPTURES ]] || die "NICD_CAPTURES names no directory: $NICD_CAPTURES"
  elif [[ ! -v NICD_CAPTURES && -d ../shared/captures ]]; then
    export NICD_CAPTURES
    NICD_CAPTURES=$(realpath ../shared/captures)
  fi
}

# Names in $NICD_RELEASE a directory with the last release's nicd and nicctl, which it builds once.
# It stays unset without that commit, or without Debian 12's toolchain, which that release needs.
find_release() {
  local commit=6413716 tree
  local kept=${XDG_CACHE_HOME:-$HOME/.cache}/nicd/release-$commit
  if [[ ! -x $kept/nicctl ]]; then
    on_debian_12 && [[ -z ${BAZEL:-} ]] || return 0
    git cat-file -e "$commit^{commit}" 2>/dev/null || return 0
    tree=$(mktemp -d "$scratch/release.XXXXXX")
    git archive "$commit" | tar -x -C "$tree"
    (
      cd "$tree" || exit
      trap 'bazel clean --expunge' EXIT
      # The tests need its behaviour, not its speed.
      bazel build '--per_file_copt=.*@-O0' //daemon:nicd //tools/nicctl
      install -D -t "$kept" bazel-bin/daemon/nicd bazel-bin/tools/nicctl/nicctl
    )
  fi
  export NICD_RELEASE=$kept
}

# Fills $files with the named files or directories, or else with every file that is not ignored.
list_files() {
  local path paths=()
  for path in "$@"; do
    paths+=("$(realpath --canonicalize-missing --relative-to=. -- "$(from_caller "$path")")")
    [[ -e ${paths[-1]} ]] || die "there is no file $path"
  done
  files=()
  while IFS= read -r -d '' path; do
    [[ ! -f $path ]] || files+=("$path")
  done < <(git ls-files -z --cached --others --exclude-standard -- "${paths[@]}")
  ((${#files[@]} > 0)) || die "found no files; this command needs a git checkout"
}

# on_files REGEX COMMAND...: runs COMMAND with those of $files that match, if any do.
on_files() {
  local path matching=()
  for path in "${files[@]}"; do
    [[ ! $path =~ $1 ]] || matching+=("$path")
  done
  ((${#matching[@]} == 0)) || "${@:2}" "${matching[@]}"
}

readonly C_FILES='\.(c|cc|h|hpp)$' BAZEL_FILES='(^|/)(BUILD|WORKSPACE|MODULE\.bazel)$|\.bzl$'
export C_FILES BAZEL_FILES
