#!/usr/bin/env bash
# test-hardware TX_NETDEV RX_DEVICE  Run the conformance suite on two cabled ports
# shellcheck source=tools/dev/common.bash
source "$(dirname "$0")/common.bash"

[[ $# -ge 2 && $1 == [!-]* && $2 == [!-]* ]] ||
  die "usage: ./dev test-hardware TX_NETDEV RX_DEVICE [GTEST_FLAG...]"
[[ $1 != "$2" ]] || die "name two ports, with a cable between them"
((EUID == 0)) || die "this needs root, for a packet socket and for raw queues"
link=$(ip -oneline link show dev "$1") || die "there is no network device $1"
[[ $link == *LOWER_UP* ]] || die "$1 has no link: check the cable, and set both ports up"
[[ $link =~ mtu\ ([0-9]+) && ${BASH_REMATCH[1]} -ge 9100 ]] ||
  die "the suite sends jumbo frames: on both ports, run ip link set PORT mtu 9100"

need_packages build test
bazel build //tests/conformance/cabled:conformance_test
NICD_TX_NETDEV=$1 NICD_RX_DEVICE=$2 bazel-bin/tests/conformance/cabled/conformance_test \
  --gtest_filter='Cabled/*' "${@:3}"
