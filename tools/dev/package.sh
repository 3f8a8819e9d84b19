#!/usr/bin/env bash
# package [DIRECTORY]   Build Debian packages in DIRECTORY (default: dist), and check them with lintian
# shellcheck source=tools/dev/common.bash
source "$(dirname "$0")/common.bash"

check=true
if [[ ${1:-} == --no-lintian ]]; then
  check=false
  shift
fi
[[ $# -le 1 && ${1:-} != -* ]] || die "usage: ./dev package [--no-lintian] [DIRECTORY]"
output=$PWD/dist
(($# == 0)) || output=$(from_caller "$1")
mkdir -p "$output" || die "cannot write to $output: choose another DIRECTORY"

need_packages build package
maintainer=$(git log -1 --format='%an <%ae>') || die "this command needs a git checkout"
umask 022
make_scratch
tree=$scratch/nicd
DESTDIR=$tree/stage NICD_LIBDIR=lib/$(dpkg-architecture -qDEB_HOST_MULTIARCH) ./dev install /usr
install -D -m 644 deploy/nicd.toml "$tree/stage/etc/nicd/nicd.toml"
cp -r deploy/debian docs "$tree"
cp deploy/nicd.{service,sysusers} "$tree/debian"
control=$(<deploy/debian/control)
echo "${control/@MAINTAINER@/"$maintainer"}" >"$tree/debian/control"
cat >"$tree/debian/changelog" <<END
nicd ($(<VERSION)) unstable; urgency=medium

  * Built from commit $(git describe --always --dirty).

 -- $maintainer  $(date --rfc-email --date="@$(git log -1 --format=%ct)")
END

(cd "$tree" && DEB_RULES_REQUIRES_ROOT=no debian/rules binary) >"$scratch/log" 2>&1 || {
  cat "$scratch/log" >&2
  die "could not build the packages"
}
if $check; then
  lintian --allow-root --fail-on error --tag-display-limit 0 "$scratch"/*.deb >&2 || die "lintian found errors"
fi
for package in "$scratch"/*.deb; do
  cp "$package" "$output"
  echo "$output/${package##*/}"
done
