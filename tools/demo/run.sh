#!/usr/bin/env bash
# The demo, for `./dev demo` and as the installed nicd-demo.
set -euo pipefail

die() {
  echo "nicd-demo: $*" >&2
  exit 1
}

if (($# > 0)); then
  echo "usage: nicd-demo"
  echo "Runs nicd on a model of the card, with two readers that verify every byte. It needs no privileges."
  [[ $1 == -h || $1 == --help ]] || exit 2
  exit
fi

# Installed, it uses the programs beside it. `./dev demo` puts the build's on the PATH.
here=$(dirname "$(readlink -f "$0")")
[[ ! -x $here/../lib/nicd/demo ]] || PATH=$here:$here/../lib/nicd:$PATH
scratch=$(mktemp -d -t nicd.XXXXXX)
export NICD_RUN_DIR=$scratch/run

clean_up() {
  local status=$? running
  mapfile -t running < <(jobs -pr)
  ((${#running[@]} == 0)) || kill "${running[@]}" 2>/dev/null || true
  wait
  if ((status != 0)); then
    [[ ! -s $scratch/log ]] || sed 's/^/  log: /' "$scratch/log" >&2
    echo "nicd-demo: the demo failed" >&2
  fi
  rm -rf "$scratch"
}
trap clean_up EXIT
trap 'exit 1' INT TERM HUP

show() {
  printf '\n$ %s\n' "$*"
  "$@"
}

demo write "$scratch/traffic.pcap"
echo "Starting nicd on nicsim, a software model of a ConnectX card, which replays seeded traffic."
# timeout(1) passes signals on, and bounds the daemon's life even if this script is killed outright.
timeout --kill-after=10 300 nicsim --replay "$scratch/traffic.pcap" -- \
  nicd --run-dir "$NICD_RUN_DIR" --state-dir "$scratch/state" &>"$scratch/log" &
daemon=$!
until nicctl list-flows &>/dev/null; do
  kill -0 $daemon 2>/dev/null || die "nicd did not start"
  sleep 0.05
done

show nicctl add-flow --udp 12345
show nicctl list-interfaces

echo
demo verify udp-12345 &
first=$!
demo verify udp-12345 &
second=$!
wait $first
wait $second

show nicctl stats

kill $daemon
wait $daemon || die "nicd did not stop cleanly"
printf '\nThe demo passed. It ran on a model, so it says nothing of the speed of a card.\n'
