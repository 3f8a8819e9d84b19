#!/bin/bash
# Compiles the ring code for arm64, and looks for each barrier in the result.
set -euo pipefail

ring=daemon/drivers/mlx5/ring
# The headers of other packages lie beside the sources that the runfiles point to.
root=$(dirname "$(realpath "$ring/direct_ring.cc")")/../../../..

# Only the libraries' headers come from the host, and they are the same on every architecture.
for source in "$ring"/*.cc; do
  aarch64-linux-gnu-g++ -std=c++20 -Wall -Wextra -Werror -Wno-missing-field-initializers \
    -I"$root" -idirafter /usr/include -c -save-temps=obj \
    -o "$TEST_TMPDIR/$(basename "$source" .cc).o" "$source"
done

for barrier in 'dmb oshld' 'dmb osh' 'dsb st'; do
  grep -qw "$barrier" "$TEST_TMPDIR/direct_ring.s" || {
    echo "the arm64 code lacks $barrier"
    exit 1
  }
done
