#!/usr/bin/env bash
# with_flow.sh PREFIX COMMAND...: runs COMMAND while PREFIX's nicd has the demo's traffic in udp-12345.
set -euo pipefail
scratch=$(mktemp -d -t nicd.XXXXXX)
export PATH=$1/bin:$PATH NICD_RUN_DIR=$scratch/run

"$1/lib/nicd/demo" write "$scratch/traffic.pcap"
timeout --kill-after=10 120 nicsim --replay "$scratch/traffic.pcap" -- nicd >&2 &
daemon=$!
trap 'kill $daemon; wait; rm -rf "$scratch"' EXIT
until nicctl list-flows &>/dev/null; do
  kill -0 $daemon
  sleep 0.05
done
nicctl add-flow --udp 12345 >&2
timeout 30 "${@:2}"
