#!/bin/bash
# nicperf against the kernel's Soft-RoCE. Its rates say nothing of any card.
set -euo pipefail
cd "$(mktemp -d)"
modprobe -a crc32_generic rdma_rxe

# Traffic within one rxe device would bypass netem, so there are two, in one namespace.
ip link add v0 type veth peer name v1
for i in 0 1; do
  ip address add "192.0.2.$((i + 1))/24" dev "v$i"
  ip link set "v$i" up
  rdma link add "rxe$i" type rxe netdev "v$i"
done
for device in all v0 v1; do
  echo 1 >"/proc/sys/net/ipv4/conf/$device/accept_local"
  echo 0 >"/proc/sys/net/ipv4/conf/$device/rp_filter"
done

serve() {
  nicperf -d rxe1 --bind 127.0.0.1 >server.log 2>&1 &
  server=$!
}

# run OPERATIONS FLAG...: a verified run between two processes, which must count that many.
run() {
  serve
  echo "== ${*:2}"
  nicperf -d rxe0 --verify "${@:2}" 127.0.0.1 2>client.log | tee table || { cat client.log; exit 1; }
  wait "$server"
  [[ $(awk 'END { print $4 }' table) == "$1" ]]
}

for op in write read send; do run 40 --op "$op" --size 1,4099,64K -n 20 --depth 8 --bidirectional; done
run 20 --op send --size 16 --inline --reverse --latency -n 20
run 400 --op faa --threads 4 --depth 4 -n 100
run 100 --op cas --threads 4 --depth 2 -n 25
run 100 --op cas --threads 4 --depth 2 -n 25 --backoff auto

echo "== 3% loss"
tc qdisc add dev v0 root netem loss 3%
for op in write read send; do run 50 --op "$op" --size 4099 -n 50 --depth 4; done
tc -s qdisc show dev v0 | grep -E 'dropped [1-9]'
tc qdisc del dev v0 root

echo "== a killed peer"
serve
nicperf -d rxe0 --duration 60 127.0.0.1 2>client.log &
client=$!
until grep -q GID client.log; do sleep 0.2; done
sleep 1
kill -9 "$server"
if wait "$client"; then exit 1; fi
grep -E 'lost the peer|peer has gone' client.log

echo "== a wrong rkey"
serve
# Relays the handshake. After the greeting, the server's second message ends with its connection's rkey.
perl -MIO::Socket::INET -e '
  $client = IO::Socket::INET->new(LocalAddr => "127.0.0.1:18516", Listen => 1)->accept;
  select undef, undef, undef, 0.1 until $server = IO::Socket::INET->new("127.0.0.1:18515");
  if (!fork) { syswrite $server, $_ while sysread $client, $_, 4096; shutdown $server, 1; exit }
  read $server, $_, 12; print $client $_;
  while (read $server, $length, 4) {
    read $server, $_, unpack "N", $length;
    substr($_, -1) ^= "\x40" if ++$count == 2;
    print $client $length, $_;
  }' &
if nicperf -d rxe0 --port 18516 -n 1 127.0.0.1 2>client.log; then exit 1; fi
grep 'refused the rkey' client.log

echo "== 64 KiB writes against ib_write_bw, in Gb/s"
ratios=()
for _ in 1 2 3 4 5; do
  serve
  ours=$(nicperf -d rxe0 --duration 3 --depth 16 --signal-every 4 127.0.0.1 2>/dev/null | awk 'END { print $5 }')
  wait "$server"
  perftest=(ib_write_bw -x 1 -F -s 65536 -t 16 -Q 4 -n 400 -p 18517 --report_gbits)
  "${perftest[@]}" -d rxe1 >/dev/null 2>&1 &
  until ss -ltn | grep -q :18517; do sleep 0.2; done
  # Its Gb/s column has two decimals, so the message rate is the finer figure.
  theirs=$("${perftest[@]}" -d rxe0 127.0.0.1 | awk '$1 == 65536 { print $5 * 65536 * 8 / 1000 }')
  echo "nicperf $ours, ib_write_bw $theirs"
  ratios+=("$(awk -v a="$ours" -v b="$theirs" 'BEGIN { print a / b }')")
done
echo "median ratio: $(printf '%s\n' "${ratios[@]}" | sort -g | sed -n 3p)"
