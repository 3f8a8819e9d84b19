#!/usr/bin/env bash
# package [DIRECTORY]   Build and check Debian packages, a tarball, an RPM and a wheel (default: in dist)
# shellcheck source=tools/dev/common.bash
source "$(dirname "$0")/common.bash"
# shellcheck source=tools/dev/conda.bash
source tools/dev/conda.bash

usage="usage: ./dev package [--only deb|tar|rpm|wheel]... [--no-lintian] [DIRECTORY]"
lintian=true formats=()
while [[ ${1:-} == -* ]]; do
  case $1 in
    --no-lintian) lintian=false ;;
    --only)
      [[ ${2:-} =~ ^(deb|tar|rpm|wheel)$ ]] || die "$usage"
      formats+=("$2")
      shift
      ;;
    *) die "$usage" ;;
  esac
  shift
done
(($# <= 1)) || die "$usage"
((${#formats[@]} > 0)) || formats=(deb tar rpm wheel)
output=$PWD/dist
(($# == 0)) || output=$(from_caller "$1")
mkdir -p "$output" || die "cannot write to $output: choose another DIRECTORY"

need_packages build package "${formats[@]/#/package-}"
maintainer=$(git log -1 --format='%an <%ae>') || die "this command needs a git checkout"
version=$(<VERSION)
export SOURCE_DATE_EPOCH
SOURCE_DATE_EPOCH=$(git log -1 --format=%ct)
umask 022
make_scratch

# quietly COMMAND...: shows the output only of a command that fails.
quietly() {
  "$@" &>"$scratch/log" || {
    cat "$scratch/log" >&2
    die "$1 failed"
  }
}

deliver() {
  local file
  for file in "$@"; do
    cp "$file" "$output"
    echo "$output/${file##*/}"
  done
}

# copy_manual DIRECTORY: a package has the examples beside the pages, and no other source to link to.
copy_manual() {
  cp -r --no-preserve=mode docs/. "$1"
  find "$1" -name '*.md' -exec sed -i -E -e 's|\]\(\.\./\.\./client/examples/|](../examples/|g' \
    -e 's|\[([^]]*)\]\(\.\./\.\./[^)]*\)|\1|g' {} +
}

make_deb() {
  local tree=$work/nicd control
  DESTDIR=$tree/stage NICD_LIBDIR=lib/$(dpkg-architecture -qDEB_HOST_MULTIARCH) ./dev install /usr
  install -D -m 644 deploy/nicd.toml "$tree/stage/etc/nicd/nicd.toml"
  cp -r deploy/debian "$tree"
  copy_manual "$tree/docs"
  cp deploy/nicd.{service,sysusers} "$tree/debian"
  control=$(<deploy/debian/control)
  echo "${control/@MAINTAINER@/"$maintainer"}" >"$tree/debian/control"
  cat >"$tree/debian/changelog" <<END
nicd ($version) unstable; urgency=medium

  * Built from commit $(git describe --always --dirty).

 -- $maintainer  $(date --rfc-email --date="@$SOURCE_DATE_EPOCH")
END
  quietly env --chdir="$tree" DEB_RULES_REQUIRES_ROOT=no debian/rules binary
  if $lintian; then
    lintian --allow-root --fail-on error --tag-display-limit 0 "$work"/*.deb >&2 || die "lintian found errors"
  fi
  deliver "$work"/*.deb
}

# Completes an installed prefix with what the tarball and the RPM have in common.
make_portable() {
  bazel build //tools/demo
  install -m 755 bazel-bin/tools/demo/demo "$1/lib/nicd"
  install -m 755 tools/demo/run.sh "$1/bin/nicd-demo"
  install -D -m 644 deploy/debian/copyright "$1/share/licenses/nicd/copyright"
  copy_manual "$1/share/doc/nicd"
  /usr/bin/python3 deploy/portable/bundle.py "$1"
}

make_tar() {
  local name
  name=nicd-$version-$(uname -m)
  local tree=$work/$name
  DESTDIR='' NICD_LIBDIR=lib ./dev install "$tree"
  make_portable "$tree"
  sed -i "s|^prefix=.*|prefix=\${pcfiledir}/../..|" "$tree"/lib/pkgconfig/*.pc
  install -m 755 deploy/portable/install-service.sh "$tree/bin/nicd-install-service"
  install -m 644 deploy/portable/README.md "$tree"
  install -D -m 644 -t "$tree/share/nicd" deploy/nicd.{service,sysusers,toml}
  tar -C "$work" --create --gzip --file "$tree.tar.gz" --sort=name --owner=0 --group=0 --numeric-owner \
    --mtime="@$SOURCE_DATE_EPOCH" "$name"
  deliver "$tree.tar.gz"
}

make_rpm() {
  local stage=$work/stage bundled
  DESTDIR=$stage NICD_LIBDIR=lib64 ./dev install /usr
  make_portable "$stage/usr"
  install -D -m 644 deploy/nicd.toml "$stage/etc/nicd/nicd.toml"
  install -D -m 644 deploy/nicd.service "$stage/usr/lib/systemd/system/nicd.service"
  install -D -m 644 deploy/nicd.sysusers "$stage/usr/lib/sysusers.d/nicd.conf"
  gzip -9n "$stage"/usr/share/man/man1/*
  # RPM derives a script's dependency from its first line.
  sed -i '1s|/usr/bin/env bash|/bin/bash|' "$stage/usr/bin/nicd-demo" "$stage/usr/lib/nicd/guest-image"
  # RPM finds the dependencies of executable files only.
  find "$stage" -type f -name 'lib*.so*' -exec chmod 755 {} +
  bundled=$(find "$stage/usr/lib/nicd/bundled" -type f -printf '%f\n' | sed 's/[.+]/[&]/g' | paste -sd '|')
  quietly rpmbuild -bb deploy/rpm/nicd.spec --define "_topdir $work" --define "_dbpath $work/database" \
    --define "nicd_stage $stage" --define "nicd_version $version" --define "nicd_packager $maintainer" \
    --define "nicd_bundled $bundled" \
    --define "nicd_date $(LC_ALL=C date --utc --date="@$SOURCE_DATE_EPOCH" '+%a %b %d %Y')"
  rpmlint --config deploy/rpm/rpmlint.toml "$work"/RPMS/*/*.rpm >&2 || die "rpmlint found errors"
  deliver "$work"/RPMS/*/*.rpm
}

make_wheel() {
  local platform tools verdict
  platform=manylinux_2_34_$(uname -m)
  bazel build //client/python
  strip --strip-unneeded -o "$work/library.so" bazel-bin/client/python/nicd/libnicd-python.so
  # setuptools writes beside the sources, so it gets a copy.
  cp -r --parents --no-preserve=mode VERSION pyproject.toml setup.py client/python/nicd "$work"
  quietly env --chdir="$work" NICD_PYTHON_LIBRARY="$work/library.so" \
    /usr/bin/python3 setup.py bdist_wheel --plat-name "$platform"
  if tools=$(conda_environment auditwheel); then
    verdict=$("$tools/bin/auditwheel" show "$work"/dist/*.whl | tr '\n' ' ')
    if [[ ! $verdict =~ following\ platform\ tag:\ +\"manylinux_2_([0-9]+)_ ]] || ((BASH_REMATCH[1] > 34)); then
      die "auditwheel finds that the wheel is not $platform: $verdict"
    fi
    say "auditwheel: the wheel needs glibc 2.${BASH_REMATCH[1]}, and no other library"
  else
    say "auditwheel has not checked the wheel"
  fi
  deliver "$work"/dist/*.whl
}

for format in "${formats[@]}"; do
  work=$(mktemp -d "$scratch/$format.XXXXXX")
  "make_$format"
done
