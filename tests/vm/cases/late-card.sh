#!/bin/bash
# The hardened service starts with no card, and takes one that appears later. $1 is nicd's prefix.
# shellcheck source=tests/vm/cases/helpers.bash
source "$(dirname "$0")/helpers.bash"

driver=/sys/bus/pci/drivers/mlx5_core
is_up() { nicctl --json list-flows feed | grep -q '"state": *"up"'; }

for port in 0 1; do echo "0000:00:10.$port" >$driver/unbind; done
cp "$1"/bin/{nicd,nicctl} /usr/bin
cp deploy/nicd.service /etc/systemd/system
systemd-sysusers "$PWD/deploy/nicd.sysusers"
mkdir -p /etc/nicd
cat >/etc/nicd/nicd.toml <<END
[[interface]]
device = "0000:00:10.0"
name = "near"
allow_send_user = "nobody"
[[interface]]
device = "0000:00:10.1"
name = "far"
allow_send_user = "nobody"
[[flow]]
name = "feed"
interface = "near"
udp = 12345
buffer = "8M"
allow_user = "nobody"
END
systemctl daemon-reload
systemctl start nicd
pid=$(property MainPID)
grep -q "^Uid:.$(id -u nicd)\b" "/proc/$pid/status"
if is_up; then false; fi
passed "the service starts as its own user, and shows its flow as down"

for port in 0 1; do
  echo "0000:00:10.$port" >$driver/bind
  ip link set "$(ls "$driver/0000:00:10.$port/net")" up
done
chmod 666 /dev/infiniband/uverbs* # As rdma-core's udev rules would.
eventually is_up
passed "the flow comes up when the card appears"

as 65534 nicctl capture feed -c 5 -w - >/tmp/feed.pcap 2>/tmp/reader.out &
eventually grep -q 'listening on' /tmp/reader.out
nicctl loopback near far --count 100
python3 - >/tmp/five.pcap <<'END'
import struct, sys
frame = bytes(12) + struct.pack("!HBxH4xBB10x4H", 0x800, 0x45, 46, 64, 17, 1, 12345, 26, 0) + bytes(18)
sys.stdout.buffer.write(struct.pack("IHH8xII", 0xa1b2c3d4, 2, 4, 65535, 1) + 5 * (struct.pack("8xII", 60, 60) + frame))
END
as 65534 nicctl send far -r - </tmp/five.pcap
wait $!
[[ $(tcpdump -nr - udp port 12345 </tmp/feed.pcap | wc -l) == 5 ]]
[[ $(property MainPID) == "$pid" ]]
passed "an unprivileged user sends and receives"

systemctl stop nicd
[[ $(property Result) == success ]]
passed "stopping is clean"
