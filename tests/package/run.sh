#!/usr/bin/env bash
# Builds the packages and tests them as a user would. With --quick, only the tarball, on this host.
# It runs Bazel, so it cannot be a Bazel test.
# shellcheck source=tools/dev/common.bash
source "$(dirname "$0")/../../tools/dev/common.bash"
# shellcheck source=tools/dev/conda.bash
source tools/dev/conda.bash

need_packages build test
make_scratch
case $* in
  --quick)
    ./dev package --only tar "$scratch"
    suites=(Tarball)
    ;;
  "")
    ./dev package "$scratch"
    suites=()
    # RHEL 9's versions, with a shell that runs on them.
    NICD_OLD_SYSTEM=$(conda_environment "sysroot_linux-$(uname -m | sed s/x86_//)=2.34" \
      libstdcxx-ng=11 libgcc-ng=11 libarchive=3.5 openssl=3.0 zlib=1.2.11 bash coreutils sed) || true
    export NICD_OLD_SYSTEM
    ;;
  *) die "usage: tests/package/run.sh [--quick]" ;;
esac
NICD_PACKAGES=$scratch PYTHONPATH=tests/docs /usr/bin/python3 -B tests/package/package_test.py --verbose "${suites[@]}"
