#!/bin/bash
# cabled.sh DRIVER COMMAND...: prepares the ports for the cabled suite, and runs it.
set -euo pipefail
export NICD_DRIVER=$1 NICD_TX_NETDEV=port1 NICD_RX_DEVICE=port0 NICD_LATENCY_MS=20

mtu=9100
if [[ $NICD_DRIVER == xdp ]]; then
  export NICD_RX_MODE=zero-copy
  mtu=3498 # The most at which mlx5e takes an XDP program.
fi
for port in port0 port1; do
  # The suite checks the order of frames, which holds within one queue.
  ethtool -L $port combined 1
  ethtool -K $port rxvlan off gro off >/dev/null
  ip link set $port mtu $mtu
done
exec "${@:2}"
