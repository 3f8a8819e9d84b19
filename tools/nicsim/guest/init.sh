#!/bin/busybox sh
# shellcheck shell=sh
# The guest's first process. Its root is the host's, read-only, under a layer that is thrown away.
set -e
/bin/busybox --install /bin
mkdir -p /proc /sys /dev /host /layer /new
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
ln -s /proc/self/fd /dev/fd
for stream in 0:stdin 1:stdout 2:stderr; do ln -s "fd/${stream%:*}" "/dev/${stream#*:}"; done
mkdir /dev/pts /dev/shm
mount -t devpts devpts /dev/pts
mount -t tmpfs tmpfs /dev/shm

# A new port stays silent, so that a test can count every frame on the cable.
echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6
for module in /modules/*.ko; do
  case $module in
    # The default profile fills a cache with 6,000 memory keys, which takes a while here.
    *-mlx5_core.ko) insmod "$module" prof_sel=1 ;;
    *) insmod "$module" ;;
  esac
done
ip link set lo up
for port in 0 1; do
  ip link set "$(ls "/sys/bus/pci/devices/0000:00:10.$port/net")" name "port$port" up
done
chmod 666 /dev/infiniband/uverbs* # As rdma-core's udev rules would.

options=trans=virtio,version=9p2000.L,msize=512000
mount -t 9p -o $options,ro,cache=loose root /host
mount -t tmpfs tmpfs /layer
mkdir /layer/upper /layer/work
mount -t overlay -o lowerdir=/host,upperdir=/layer/upper,workdir=/layer/work overlay /new
chmod 755 /new
mount -t tmpfs -o mode=755 tmpfs /new/run
cp -a /guest /new/run/nicsim
for share in /guest/shares/*; do
  [ -L "$share" ] || continue
  mkdir -p "/new$(readlink "$share")"
  mount -t 9p -o $options "${share##*/}" "/new$(readlink "$share")"
done
chroot /new /bin/sh -c "mkdir -p /lib/modules && mount -t tmpfs tmpfs /lib/modules &&
  ln -s /run/nicsim/modules /lib/modules/$(uname -r)"
for directory in proc sys dev; do mount --move "/$directory" "/new/$directory"; done
[ -e /guest/systemd ] || exec switch_root /new /run/nicsim/run

# An empty /etc/systemd/system keeps the host's services off, and the units masked here would take
# minutes over 9p.
units=/new/etc/systemd/system
for directory in /new/var/log $units; do mount -t tmpfs -o mode=755 tmpfs "$directory"; done
rm -f /new/.dockerenv
: >/new/etc/fstab
printf '[Unit]\nRequires=basic.target\nWants=command.service\n' >$units/command.target
printf '[Service]\nExecStart=/bin/bash /run/nicsim/run\n' >$units/command.service
for unit in systemd-udevd-control.socket systemd-udevd-kernel.socket \
  systemd-udevd.service systemd-udev-trigger.service systemd-journal-flush.service ldconfig.service \
  systemd-tmpfiles-setup.service systemd-update-done.service systemd-journal-catalog-update.service \
  systemd-firstboot.service systemd-modules-load.service systemd-random-seed.service \
  systemd-sysctl.service tmp.mount; do
  ln -s /dev/null "$units/$unit"
done
exec switch_root /new /lib/systemd/systemd --unit=command.target --show-status=no
