#!/usr/bin/env bash
# The README's receiver is the example that is compiled here and run by the end-to-end tests.
set -euo pipefail
# shellcheck disable=SC2016 # The backquotes are Markdown's.
sed -n '/^```cpp$/,/^```$/p' README.md | sed '1d;$d' | diff - client/examples/receiver.cc
