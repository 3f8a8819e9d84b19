#!/usr/bin/env bash
# For `nicsim vm`: fetches a Debian kernel, once, and makes the initramfs that runs a command.
#   guest-image KERNEL KERNEL_OUT INITRAMFS_OUT NICSIM plain|systemd COUNT SHARE... COMMAND...
set -euo pipefail
kernel=$1 kernel_out=$2 initramfs_out=$3 nicsim=$4 init=$5
shares=("${@:7:$6}")
command=("${@:7+$6}")
users_path=$PATH
PATH=$PATH:/usr/sbin:/sbin

# Those that it takes to reach the host's files. The guest loads all others from there.
readonly FIRST_MODULES=(virtio_pci virtio_console 9pnet_virtio 9p overlay crc32c_generic mlx5_ib)

die() {
  echo "nicsim: $*" >&2
  exit 1
}

[[ $(uname -m) == x86_64 ]] || die "a guest runs the host's programs, so the host must be x86-64"
for need in qemu-system-x86_64:qemu-system-x86 busybox:busybox-static cpio:cpio modprobe:kmod xz:xz-utils; do
  command -v "${need%:*}" >/dev/null || missing+=" ${need#*:}"
done
! ldd "$(command -v busybox)" &>/dev/null || missing+=" busybox-static"
[[ -z ${missing:-} ]] || die "a guest needs more; as root, run: apt-get install$missing"

case $kernel in
  default) package=linux-image-amd64 ;;
  linux-image-*) package=$kernel ;;
  *) package=linux-image-$kernel-amd64 ;;
esac
[[ $package =~ ^[a-z0-9.+-]+$ ]] || die "--kernel takes a series such as 6.12, or a package's name"

scratch=$(mktemp -d -t nicsim.XXXXXX)
trap 'rm -rf "$scratch"' EXIT
cache=${XDG_CACHE_HOME:-$HOME/.cache}/nicd/kernels
mkdir -p "$cache"

# The package with the kernel itself, which $1 is or depends on. Nothing if apt knows neither.
image_of() {
  { apt-cache depends "$1" 2>/dev/null || true; } | awk -v name="$1" '
    $1 == name { image = name }
    $1 == "Depends:" && $2 ~ /^linux-image-/ { image = $2 }
    END { print image }'
}

# Unpacks the kernel under its own name, and links the name that was asked for to that.
fetch() {
  command -v apt-get >/dev/null || die "fetching a kernel needs Debian's apt-get"
  local image
  image=$(image_of "$package")
  # The distribution's own series has no package with its number.
  [[ -n $image || $(image_of linux-image-amd64) != linux-image-$kernel.* ]] || image=$(image_of linux-image-amd64)
  [[ -n $image ]] || die "apt knows no $package; as root, run apt-get update, or name another --kernel"
  if [[ ! -d $cache/$image ]]; then
    echo "nicsim: fetching $image into $cache" >&2
    (cd "$scratch" && apt-get -qq -o APT::Sandbox::User=root download "$image" >&2) ||
      die "cannot fetch $image; as root, run: apt-get update"
    rm -rf "$cache/part"
    dpkg -x "$scratch"/*.deb "$cache/part"
    [[ -e $cache/part/lib ]] || ln -s usr/lib "$cache/part/lib"
    depmod -b "$cache/part" "$(ls "$cache/part/lib/modules")"
    mv "$cache/part" "$cache/$image"
  fi
  [[ $image == "$package" ]] || ln -sfn "$image" "$cache/$package"
}

{
  flock 9
  [[ -d $cache/$package ]] || fetch
} 9>"$cache/lock"
root=$(realpath "$cache/$package")
version=$(ls "$root/lib/modules")
cat "$root/boot/vmlinuz-$version" >"$kernel_out"

tree=$scratch/tree
mkdir -p "$tree"/{bin,modules,guest/shares}
cp "$(command -v busybox)" "$tree/bin/busybox"
install -m 755 "$(dirname "$0")/guest-init" "$tree/init"
index=100
while read -r module; do
  ((++index))
  xz -dcf "$module" >"$tree/modules/$index-$(basename "$module" .xz)"
done < <(modprobe -C /dev/null -d "$root" -S "$version" -a --show-depends "${FIRST_MODULES[@]}" |
  sed -En 's/^insmod (.*\.ko(\.xz)?) .*/\1/p' | awk '!seen[$0]++')

ln -s "$root/lib/modules/$version" "$tree/guest/modules"
ln -s "$nicsim" "$tree/guest/nicsim"
for index in "${!shares[@]}"; do ln -s "${shares[index]}" "$tree/guest/shares/share$index"; done
[[ $init == plain ]] || touch "$tree/guest/systemd"

# With no command, a terminal gets a shell, and anything else is read as a script.
terminal=(-onlcr) input=/dev/null
if ((${#command[@]} == 0)) && [[ -t 0 ]]; then
  read -r rows columns < <(stty size <&0)
  terminal=(rows "$rows" cols "$columns") input=/dev/ttyS0
  command=(setsid --ctty --wait bash -i)
elif ((${#command[@]} == 0)); then
  cat >"$tree/guest/script"
  command=(bash /run/nicsim/script)
fi
cat >"$tree/guest/run" <<END
#!/bin/bash
export PATH=$(printf %q "$users_path"):/usr/sbin:/sbin TERM=$(printf %q "${TERM:-dumb}") HOME=/root
exec <$input >/dev/ttyS0 2>&1
stty -F /dev/ttyS0 ${terminal[*]}
/run/nicsim/nicsim --relay /dev/vport*p1 /run/nicsim.sock && cd $(printf %q "$PWD") &&
  ($(printf '%q ' "${command[@]}"))
status=\$?
stty -F /dev/ttyS0 ${terminal[*]} # Waits until all has been written.
echo "<3>nicsim: the command exited with status \$status" >/dev/kmsg
echo b >/proc/sysrq-trigger
END
chmod 755 "$tree/guest/run"
(cd "$tree" && find . | cpio --quiet --create --format=newc --owner=0:0) >"$initramfs_out"
