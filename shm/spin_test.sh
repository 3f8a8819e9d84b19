#!/bin/bash
# spin_test.sh MODEL ERROR MUTATION...
# Searches all of a model: there is no error as it stands, and one like ERROR after each mutation.
set -euo pipefail

model=$PWD/$1
cd "$TEST_TMPDIR"

search() {
  spin "$@" -a "$model"
  gcc -w -O1 -DSAFETY -o pan pan.c
  ./pan -w22 >report || true
  cat report
}

search
grep -q 'errors: 0' report
if grep -E 'too small|not completed' report; then exit 1; fi

for mutation in "${@:3}"; do
  search "-D$mutation"
  grep -q "^pan:1: $2" report
done
