#!/usr/bin/env bash
# test-arm64 [TEST...]  Cross-compile the ring, client and driver tests, and run them under qemu-user
# shellcheck source=tools/dev/common.bash
source "$(dirname "$0")/common.bash"

need_packages build arm64
type -P apt-get >/dev/null || die "this command takes its arm64 libraries from apt"

kept=${XDG_CACHE_HOME:-$HOME/.cache}/nicd/arm64
root=$kept/root

# Unpacks the libraries' arm64 packages in $root. apt gets a state of its own, so nothing is installed.
unpack_libraries() {
  local package link libraries apt
  mapfile -t libraries < <(packages_of build | grep -e '-dev$')
  libraries+=(libgmock-dev libgtest-dev libatomic1 libstdc++6)
  [[ ! -f $root/packages || $(<"$root/packages") != "${libraries[*]}" ]] || return 0
  say "unpacking the arm64 libraries in $root"
  rm -rf "$root" "$kept/apt"
  mkdir -p "$kept"/apt/{lists,archives}/partial
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State::Status=/dev/null
    -o "Dir::State::Lists=$kept/apt/lists" -o "Dir::Cache=$kept/apt" -o APT::Sandbox::User=root
    -o Debug::NoLocking=true)
  "${apt[@]}" update >&2 || say "apt-get update failed; trying the lists that it did get"
  "${apt[@]}" install --yes --download-only --no-install-recommends "${libraries[@]}" >&2 ||
    die "apt has no arm64 packages of the libraries"
  for package in "$kept"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
  # An absolute link would lead out of $root.
  while IFS= read -r -d '' link; do
    ln -sfn "$root$(readlink "$link")" "$link"
  done < <(find "$root" -type l -lname '/*' -print0)
  # A release with a merged /usr has the loader only there.
  [[ -e $root/lib ]] || ln -s usr/lib "$root/lib"
  rm -rf "$kept/apt"
  echo "${libraries[*]}" >"$root/packages"
}
unpack_libraries

# The build runs nothing that it compiles, so Bazel can take the cross-compiler for the host's.
export CC=$kept/gcc
printf '#!/bin/sh\nexec aarch64-linux-gnu-gcc --sysroot="%s" "$@"\n' "$root" >"$CC"
chmod +x "$CC"
export PKG_CONFIG_PATH='' PKG_CONFIG_SYSROOT_DIR=$root
export PKG_CONFIG_LIBDIR=$root/usr/lib/aarch64-linux-gnu/pkgconfig:$root/usr/share/pkgconfig

flags=() targets=()
for argument in "$@"; do
  if [[ $argument == -* ]]; then flags+=("$argument"); else targets+=("$argument"); fi
done
((${#targets[@]} > 0)) || targets=(
  //shm:shm_test
  //client/tests:client_test
  //client/streams/tests:streams_test
  //daemon/drivers/mlx5/ring/tests:{direct,send}_ring_test
  //daemon/tests/driver:driver_test
)

# qemu-user answers madvise() with success and does not pass it on.
left_out=RegionTest.OnlyEarlierMappingsCanChangeASealedRegion:RegionTest.ChildInheritsNoMapping

# An output base of its own keeps the native build's outputs. Only the tests themselves go unoptimized.
bazel_startup=(--batch "--output_base=$kept/bazel-$(pwd | cksum | cut -d ' ' -f 1)")
bazel test --keep_going --symlink_prefix=/ '--per_file_copt=_test\.cc$@-O0' --test_timeout=600 \
  "--test_filter=-$left_out" "--run_under=qemu-aarch64 -L '$root'" "${flags[@]}" "${targets[@]}"
