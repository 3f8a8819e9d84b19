#!/usr/bin/env bash
# The tarball's bin/nicd-install-service.
set -euo pipefail

usage="usage: nicd-install-service [PREFIX]
Copies this tree to PREFIX (default: /opt/nicd), and enables and starts nicd's systemd service.
With DESTDIR set, it only writes the files, under that directory."

die() {
  echo "nicd-install-service: $*" >&2
  exit 1
}

if [[ ${1:-} == -h || ${1:-} == --help ]]; then
  echo "$usage"
  exit
fi
[[ $# -le 1 && ${1:-} != -* ]] || die "$usage"
tree=$(dirname "$(dirname "$(readlink -f "$0")")")
prefix=$(realpath --canonicalize-missing -- "${1:-/opt/nicd}")
root=${DESTDIR:-}

[[ $prefix =~ ^[[:alnum:]/\ ._+-]+$ ]] || die "PREFIX may have only letters, digits, spaces and / . _ + -"
case $prefix/ in
  /home/* | /root/* | /run/user/* | /tmp/* | /var/tmp/*) die "the service cannot see $prefix: choose another PREFIX" ;;
esac
for packaged in "$root"{/usr,}/lib/systemd/system/nicd.service; do
  [[ ! -e $packaged ]] || die "a package has installed $packaged: remove that package first"
done
if [[ -z $root ]]; then
  ((EUID == 0)) || die "run this as root"
  [[ -d /run/systemd/system ]] || die "systemd is not running here"
  "$tree/bin/nicd" --version >/dev/null || die "nicd cannot run here: install the library named above"
fi

# The daemon has capabilities, so no other user may be able to replace its files.
# check_private PATH [FIND_OPTION...]
check_private() {
  local open
  [[ -e $1 ]] || return 0
  open=$(find -H "$@" ! -type l \( ! -user "$EUID" -o -perm /022 \) -print -quit)
  [[ -z $open ]] || die "other users can change $open: choose another PREFIX, and the tree is copied there"
}
check_private "$root$prefix/lib/nicd"
for path in "$prefix"/bin{/nicd,/nicctl,} "$prefix/lib"; do check_private "$root$path" -maxdepth 0; done
path=$prefix
until [[ $path == / ]]; do
  check_private "$root$path" -maxdepth 0
  path=$(dirname "$path")
done

umask 022
mkdir -p "$root$prefix"
if [[ ! $tree -ef $root$prefix ]]; then
  # tar replaces files instead of writing into them, so running programs keep their old ones.
  tar -C "$tree" --create --mode=a+rX bin include lib share |
    tar -C "$root$prefix" --extract --no-same-owner --no-same-permissions --keep-directory-symlink
fi

files=$tree/share/nicd
mkdir -p "$root"/etc/{nicd,sysusers.d,systemd/system}
[[ -e $root/etc/nicd/nicd.toml ]] || install -m 644 "$files/nicd.toml" "$root/etc/nicd"
install -m 644 "$files/nicd.sysusers" "$root/etc/sysusers.d/nicd.conf"
sed -E "s|^(Exec[A-Za-z]+)=/usr(/bin/[a-z]+)|\1=\"$prefix\2\"|" "$files/nicd.service" \
  >"$root/etc/systemd/system/nicd.service"
[[ -z $root ]] || exit 0

systemd-sysusers /etc/sysusers.d/nicd.conf
systemctl daemon-reload
systemctl enable nicd
systemctl restart nicd
echo "nicd is running. Its programs are in $prefix/bin, and its configuration in /etc/nicd/nicd.toml."
