#!/usr/bin/env bash
# setup [GROUP...]      Install the missing Debian packages (other commands do so too)
# shellcheck source=tools/dev/common.bash
source "$(dirname "$0")/common.bash"

(($# > 0)) || set -- build test lint
need_packages "$@"
