#!/bin/bash
# Boots systemd, installs the Debian packages, and takes the hardened service through its life.
# $1 is the directory that systemd.prepare has filled.
# shellcheck source=tests/vm/cases/helpers.bash
source "$(dirname "$0")/helpers.bash"
ln -s "$1" /vm

# refused TEXT COMMAND...
refused() {
  if "${@:2}" >/tmp/refusal 2>&1; then return 1; fi
  cat /tmp/refusal
  grep -qi "$1" /tmp/refusal
}

# arrives BYTES: sends a datagram of that size, and tells whether the reader has had one.
arrives() {
  ip netns exec peer bash -c "printf %$1s >/dev/udp/192.0.2.1/12345"
  grep -q "^$(($1 + 42)) bytes, UDP to port 12345" /tmp/reader.out
}

has_flow() { nicctl list-flows "$1" &>/dev/null; }
restarted() { [[ $(property NRestarts) == "$1" && $(property ActiveState) == active ]]; }
resets() { grep -c 'nicd restarted' /tmp/reader.out || true; }

ip netns add peer
ip link add v0 address 02:00:00:00:00:01 type veth peer name v1 netns peer
ip link add w0 type veth peer name w1 netns peer
ip link set v0 up
ip link set w0 up
ip -n peer address add 192.0.2.2/24 dev v1
ip -n peer link set v1 up
ip -n peer neighbour add 192.0.2.1 lladdr 02:00:00:00:00:01 dev v1

mkdir /etc/systemd/system/nicd.service.d
printf '[Service]\nWatchdogSec=10\n' >/etc/systemd/system/nicd.service.d/test.conf
# The guest's files are the host's: a container's policy forbids starting services, and the
# triggers would read every manual page and library over 9p.
rm -f /usr/sbin/policy-rc.d
dpkg --install --no-triggers /vm/packages/*.deb >/dev/null
systemctl is-enabled nicd
systemctl is-active nicd
status=/proc/$(property MainPID)/status
grep -q "^Uid:.$(id -u nicd)\b" "$status"
grep -q '^CapEff:.000000c000007000' "$status"
passed "installing starts nicd as its own user, with five capabilities"

systemd-analyze security --threshold=30 nicd | tail -1
passed "the exposure is at most 3.0"

nicctl add-interface v0
nicctl add-flow --name feed --udp 12345 --buffer 8M --allow-user nobody
as 65534 /vm/reader feed &>/tmp/reader.out &
eventually arrives 100
refused 'allow\|may not\|permission' as 1 timeout 20 /vm/reader feed
refused 'permission' as 65534 nicctl list-flows
passed "an unprivileged user reads an AF_XDP flow, and no more"

pid=$(property MainPID)
cat >/etc/nicd/nicd.toml <<END
[[interface]]
device = "w0"
[[flow]]
name = "declared"
interface = "w0"
udp = 5000
buffer = "8M"
END
systemctl reload nicd
eventually has_flow declared
echo 'bufer = "8M"' >>/etc/nicd/nicd.toml
refused 'failed' systemctl reload nicd
sed -i '$d' /etc/nicd/nicd.toml
has_flow declared
eventually arrives 200
[[ $(property MainPID) == "$pid" && $(resets) == 0 ]]
passed "reload applies a good file, refuses a bad one, and leaves the reader alone"

directory=$(stat -c %i /run/nicd)
kill -KILL "$pid"
eventually restarted 1
eventually arrives 300
has_flow declared
[[ $(resets) == 1 && $(stat -c %i /run/nicd) == "$directory" ]]
passed "after kill -9 the flows return, and the reader gets one RESET"

pid=$(property MainPID)
sleep 12
[[ $(property MainPID) == "$pid" ]]
poller=$(grep -l nicd-poller /proc/"$pid"/task/*/comm | cut -d/ -f5)
timeout 60 /vm/freeze "$poller"
eventually restarted 2
journalctl --sync
journalctl -u nicd -o cat | grep 'Watchdog timeout'
eventually arrives 400
passed "the watchdog spares a healthy daemon, and replaces one whose poller is stuck"

[[ $(ip link show v0) == *xdp* ]]
systemctl stop nicd
[[ $(property Result) == success && $(property ExecMainStatus) == 0 ]]
[[ $(ip link show v0) != *xdp* && $(stat -c %i /run/nicd) == "$directory" ]]
passed "stopping is clean, and gives the device back"

# Soft-RoCE has no raw packet queues, but opening it shows that the unit lets verbs devices through.
rdma link add rxe0 type rxe netdev v0
printf '[Service]\nExecStartPre=/usr/bin/ibv_devinfo -d rxe0\n' >/etc/systemd/system/nicd.service.d/verbs.conf
systemctl daemon-reload
systemctl start nicd
eventually arrives 500
passed "a verbs device opens under the unit, and flows outlive a stop"
