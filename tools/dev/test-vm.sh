#!/usr/bin/env bash
# test-vm [CASE...]     Run tests/vm/cases under a real kernel and systemd, in an emulated guest
# shellcheck source=tools/dev/common.bash
source "$(dirname "$0")/common.bash"
# shellcheck source=tests/vm/image.bash
source tests/vm/image.bash

readonly LIMIT_SECONDS=540

cases=()
for name in "$@"; do
  [[ -f tests/vm/cases/$name.sh ]] || die "there is no case $name in tests/vm/cases"
  cases+=("tests/vm/cases/$name.sh")
done
((${#cases[@]} > 0)) || cases=(tests/vm/cases/*.sh)

need_packages build vm
make_scratch
fetch_kernel
prefix=$scratch/prefix
./dev install "$prefix" >&2

failed=0
for case in "${cases[@]}"; do
  # A case may have more put in its /vm, by a script beside it that takes that directory.
  [[ ! -f ${case%.sh}.prepare ]] || bash "${case%.sh}.prepare" "$prefix" >&2
  make_initramfs "$scratch/initramfs" "$case"
  say "booting for $case"
  # The guest has no network device, and so no way out.
  timeout -k 5 $LIMIT_SECONDS qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 2048 -nodefaults -display none \
    -serial stdio -nic none -no-reboot -kernel "$vm_kernel" -initrd "$scratch/initramfs" \
    -append "console=ttyS0 quiet panic=-1 mitigations=off" \
    -virtfs local,path=/,mount_tag=root,security_model=none,readonly=on,multidevs=remap </dev/null |
    tee "$scratch/console" || true
  grep -q '^vm: case exited with status 0' "$scratch/console" || failed=$((failed + 1))
done
echo "$((${#cases[@]} - failed)) passed, $failed failed"
((failed == 0))
