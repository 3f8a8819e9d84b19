#!/usr/bin/env bash
# Installs nicd, and builds a user's program outside the checkout with pkg-config, CMake and Bazel.
# It runs Bazel, so it cannot be a Bazel test.
# shellcheck source=tools/dev/common.bash
source "$(dirname "$0")/../../tools/dev/common.bash"

need_packages build test
make_scratch
trap 'chmod -R u+w "$scratch"; rm -rf "$scratch"' EXIT
prefix="$scratch/a prefix"
./dev install "$prefix"
cp -r tests/install/user "$scratch"

# A repository of the working tree, so that what is not yet committed is tested too.
list_files "$PWD"
mkdir "$scratch/origin"
cp --parents -t "$scratch/origin" "${files[@]}"
cd "$scratch/origin"
unset "${!GIT_@}"
git init --quiet
git add .
git -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit --quiet -m Snapshot
commit=$(git rev-parse HEAD)

cd "$scratch/user"
export NICD_RUN_DIR=$scratch/no-daemon

for program in "$prefix"/bin/*; do
  grep -q '^\.TP' "$prefix/share/man/man1/${program##*/}.1" || die "$program has no manual"
done
completes() (
  # shellcheck source=/dev/null
  source "$prefix/share/bash-completion/completions/$2"
  COMP_WORDS=("${@:2}") COMP_CWORD=$(($# - 2))
  "_$2" "$2" "${!#}"
  [[ ${COMPREPLY[*]} == "$1" ]] || die "'${*:2}' completes to '${COMPREPLY[*]}', not to '$1'"
)
completes add-flow nicctl --json add-f
completes --udp nicctl add-flow --ud
completes '' nicctl capture --ud
completes --cable nicsim --cab
say "manuals and completion: passed"

# No container engine runs here, so the image's packages are checked against what the programs load.
if on_debian_12; then
  in_image=$(sed -n '/apt-get install/,/&& rm/p' ../origin/deploy/kubernetes/Containerfile |
    grep -oE '\blib[a-z0-9.+-]+|ibverbs-providers' |
    xargs apt-cache depends --recurse --important --installed)
  for library in $(ldd "$prefix"/bin/{nicd,nicctl} | awk '$2 == "=>" { print $1 }' | sort -u); do
    package=$(dpkg-query --search "*/$(gcc -print-multiarch)/$library" | sed 's/:.*//; q')
    grep -qxF "$package" <<<"$in_image" || die "the Containerfile lacks $package, for $library"
  done
  say "container image's packages: passed"
fi

PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs nicd | xargs cc -o plain main.c
./plain
PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs nicd-streams | xargs cc -o plain streams.c
./plain
say "pkg-config: passed"

mv "$prefix" "$scratch/moved"
cmake -B build -DCMAKE_PREFIX_PATH="$scratch/moved" >/dev/null
cmake --build build >/dev/null
build/shared
build/static
build/streams
say "CMake: passed"

cat >WORKSPACE <<END
load("@bazel_tools//tools/build_defs/repo:git.bzl", "git_repository")
git_repository(name = "nicd", remote = "file://$scratch/origin", commit = "$commit")
load("@nicd//tools/bazel:offline.bzl", "offline_builtins")
offline_builtins()
END
echo 'cc_binary(name = "user", srcs = ["main.c"], deps = ["@nicd//client:nicd"])' >BUILD
echo "startup --batch --output_base=$scratch/bazel" >.bazelrc
bazel run --noshow_progress --spawn_strategy=local --disk_cache=~/.cache/nicd/bazel //:user
say "Bazel: passed"
