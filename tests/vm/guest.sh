#!/bin/bash
# Runs the case in the guest, reports on the console, and powers off.
export PATH=/vm/bin:/usr/sbin:/usr/bin:/sbin:/bin
[[ -e /dev/fd ]] || ln -s /proc/self/fd /dev/fd
ip link set lo up
cd /tmp || exit
/vm/case </dev/null
# QEMU exits 0 even after a panic, so this line is the verdict.
echo "vm: case exited with status $?"
echo o >/proc/sysrq-trigger
while :; do :; done
