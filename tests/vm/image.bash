# Sourced by `./dev test-vm`. Builds the guest's kernel and initramfs from Debian's packages, once.
# shellcheck disable=SC2034,SC2154 # It shares variables with that script.

vm_cache=${XDG_CACHE_HOME:-$HOME/.cache}/nicd/vm
readonly VM_MODULES=(virtio_pci 9pnet_virtio 9p overlay veth crc32_generic ib_uverbs rdma_rxe rdma_ucm sch_netem)

# Sets $vm_kernel and $vm_modules.
fetch_kernel() {
  local root=$vm_cache/kernel package download
  if [[ ! -d $root ]]; then
    package=$(apt-cache depends linux-image-amd64 | sed -n 's/^ *Depends: \(linux-image-.*\)/\1/p')
    [[ -n $package ]] || die "apt knows no linux-image-amd64; as root, run: apt-get update"
    say "fetching $package"
    mkdir -p "$vm_cache"
    download=$(mktemp -d "$vm_cache/download.XXXXXX")
    (cd "$download" && apt-get -qq -o APT::Sandbox::User=root download "$package" >&2)
    dpkg -x "$download"/*.deb "$download/root"
    /sbin/depmod -b "$download/root" "$(ls "$download/root/lib/modules")"
    mv "$download/root" "$root"
    rm -r "$download"
  fi
  vm_kernel=$(echo "$root"/boot/vmlinuz-*)
  mapfile -t vm_modules < <(/sbin/modprobe -d "$root" -S "$(ls "$root/lib/modules")" -a --show-depends "${VM_MODULES[@]}" |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }')
}

# make_initramfs FILE CASE: the guest will run the script CASE, with the products in $prefix.
make_initramfs() {
  local tree index
  tree=$(mktemp -d "$scratch/initramfs.XXXXXX")
  mkdir "$tree"/{bin,modules}
  cp /bin/busybox "$tree/bin"
  install -m 755 tests/vm/init.sh "$tree/init"
  for index in "${!vm_modules[@]}"; do
    cp "${vm_modules[index]}" "$tree/modules/$((100 + index)).ko"
  done
  # They go in the image because the guest has a /tmp of its own.
  mkdir "$tree/payload"
  cp -a "$prefix/." "$tree/payload"
  install -m 755 "$2" "$tree/payload/case"
  install -m 755 tests/vm/guest.sh "$tree/payload/guest"
  (cd "$tree" && find . | cpio --quiet --create --format=newc --owner=0:0) >"$1"
}
