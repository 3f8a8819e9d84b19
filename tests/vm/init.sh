#!/bin/busybox sh
# shellcheck shell=sh
# The guest's first process. Its root is the host's, read-only, under a layer that is thrown away.
set -e
/bin/busybox --install /bin
mkdir -p /proc /sys /dev /host /layer /new
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
for module in /modules/*.ko; do insmod "$module"; done

mount -t 9p -o trans=virtio,version=9p2000.L,ro,cache=loose,msize=512000 root /host
mount -t tmpfs tmpfs /layer
mkdir /layer/upper /layer/work
mount -t overlay -o lowerdir=/host,upperdir=/layer/upper,workdir=/layer/work overlay /new
# An empty /etc/systemd/system keeps the host's services off, and systemd would take minutes to
# clean the others over 9p.
for directory in run tmp var/tmp var/log etc/systemd/system; do
  mkdir -p "/new/$directory"
  mount -t tmpfs tmpfs "/new/$directory"
done
chmod 755 /new /new/run /new/etc/systemd/system
cp -a /payload /new/vm
chmod 755 /new/vm
for directory in proc sys dev; do mount --move "/$directory" "/new/$directory"; done

grep -q '^# Boots systemd' /payload/case || exec switch_root /new /vm/guest
rm -f /new/.dockerenv
: >/new/etc/fstab
units=/new/etc/systemd/system
printf '[Unit]\nRequires=basic.target\nWants=case.service\n' >$units/case.target
printf '[Service]\nExecStart=/vm/guest\nStandardOutput=tty\nTTYPath=/dev/console\n' >$units/case.service
for unit in systemd-udevd-control.socket systemd-udevd-kernel.socket \
  systemd-udevd.service systemd-udev-trigger.service systemd-journal-flush.service ldconfig.service \
  systemd-tmpfiles-setup.service systemd-update-done.service systemd-journal-catalog-update.service \
  systemd-firstboot.service systemd-modules-load.service systemd-random-seed.service; do
  ln -s /dev/null "$units/$unit"
done
exec switch_root /new /lib/systemd/systemd --unit=case.target --show-status=no
