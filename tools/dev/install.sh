#!/usr/bin/env bash
# install PREFIX        Install the programs, libraries and headers (honours DESTDIR)
# shellcheck source=tools/dev/common.bash
source "$(dirname "$0")/common.bash"

[[ $# == 1 && -n $1 && $1 != -* ]] || die "usage: ./dev install PREFIX"
prefix=$(from_caller "$1")
root=${DESTDIR:+$(from_caller "$DESTDIR")}$prefix

# Any user must be able to run the result, whatever the installer's umask.
umask 022
mkdir -p "$root"/{bin,include/nicd,lib/nicd,lib/pkgconfig} ||
  die "cannot write to $root: choose another PREFIX, or run as a user who can"

build_product
make_scratch
cat >"$scratch/nicd.pc" <<END
prefix=${prefix// /\\ }
includedir=\${prefix}/include
libdir=\${prefix}/lib

Name: nicd
Description: Zero-copy packets from the nicd daemon
Version: $(<VERSION)
Cflags: -I\${includedir}
Libs: -L\${libdir} -lnicd
END

install -m 755 bazel-bin/{daemon/nicd,tools/nicctl/nicctl,tools/nicsim/nicsim} "$root/bin"
install -m 644 bazel-bin/tools/nicsim/libnicsim.so "$root/lib/nicd"
install -m 644 bazel-bin/{client/libnicd.so.1,libnicd.a} "$root/lib"
ln -sfn libnicd.so.1 "$root/lib/libnicd.so"
install -m 644 bazel-bin/client/gpu/libnicd-gpu.so.1 "$root/lib"
ln -sfn libnicd-gpu.so.1 "$root/lib/libnicd-gpu.so"
install -m 644 client/include/nicd/* "$root/include/nicd"
install -m 644 "$scratch/nicd.pc" "$root/lib/pkgconfig"
say "installed nicd $(<VERSION) in $root"
