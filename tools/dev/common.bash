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

# Installs those packages of the named groups of packages.txt that are missing.
need_packages() {
  local wanted missing sudo=()
  wanted=$(awk -v groups=" $* " 'index(groups, " " $1 " ") { for (i = 2; i <= NF; i++) print $i }' \
    tools/dev/packages.txt | sort -u)
  [[ -n $wanted ]] || die "tools/dev/packages.txt has no group $*"
  if ! command -v dpkg-query >/dev/null; then
    say "this is not Debian; install the equivalents of tools/dev/packages.txt yourself"
    return
  fi
  mapfile -t missing < <(comm -23 <(echo "$wanted") <(
    dpkg-query --show --showformat '${db:Status-Status} ${Package}\n' |
      sed -n 's/^installed //p' | sort -u
  ))
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
    sudo=(sudo)
  fi
  say "installing ${missing[*]}"
  local apt=("${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  "${apt[@]}" update >&2 || say "apt-get update failed; trying the lists already here"
  "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >&2 ||
    die "could not install the packages; as root, run: apt-get install ${missing[*]}"
}

bazel_program=${BAZEL:-/usr/bin/bazel}
[[ $bazel_program != */* ]] || bazel_program=$(from_caller "$bazel_program")

# bazel COMMAND ARGUMENT...
bazel() {
  local flags=()
  # From 7 on, Bazel ignores WORKSPACE and goes to the network unless told not to.
  if [[ -n ${BAZEL:-} && $(command "$bazel_program" --version) =~ \ ([7-9]|[1-9][0-9])\. ]]; then
    flags=(--noenable_bzlmod)
  fi
  command "$bazel_program" "$1" "${flags[@]}" "${@:2}"
}

# Builds all that `./dev install` installs.
build_product() {
  need_packages build
  bazel build //daemon:nicd //tools/nicctl //tools/nicperf //tools/nicsim //tools/nicsim:libnicsim.so \
    //tools/nicsim:guest-{image,init} //client:libnicd.so.1 //:libnicd.a //client/gpu:libnicd-gpu.so.1 \
    //client/streams:libnicd-streams.so.1 //client/pcap:libnicd-pcap.so //client/udp:libnicd-udp.so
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
# A checkout without that commit leaves it unset.
find_release() {
  local commit=6413716 tree
  local kept=${XDG_CACHE_HOME:-$HOME/.cache}/nicd/release-$commit
  if [[ ! -x $kept/nicctl ]]; then
    git cat-file -e "$commit^{commit}" 2>/dev/null || return 0
    tree=$(mktemp -d "$scratch/release.XXXXXX")
    git archive "$commit" | tar -x -C "$tree"
    (
      cd "$tree" || exit
      trap 'bazel clean --expunge' EXIT
      bazel build //daemon:nicd //tools/nicctl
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

readonly C_FILES='\.(c|cc|h|hpp)$' BAZEL_FILES='(^|/)(BUILD|WORKSPACE)$|\.bzl$'
export C_FILES BAZEL_FILES
