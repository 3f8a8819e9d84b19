#!/bin/bash
# Searches all of wake.pml for a lost wake-up: none as it stands, and one after each mutation.
set -euo pipefail

model=$PWD/shm/wake.pml
cd "$TEST_TMPDIR"

search() {
  spin "$@" -a "$model"
  gcc -w -DSAFETY -o pan pan.c
  ./pan -w18 >report || true
  cat report
}

search
grep -q 'errors: 0' report
if grep -E 'too small|not completed' report; then exit 1; fi

for mutation in NO_POLLER_FENCE NO_READER_FENCE DRAIN_LATE; do
  search "-D$mutation"
  grep -q '^pan:1: invalid end state' report
done
