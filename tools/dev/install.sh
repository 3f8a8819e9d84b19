#!/usr/bin/env bash
# install PREFIX        Install the programs, libraries, headers, Python package and examples (honours DESTDIR)
# shellcheck source=tools/dev/common.bash
source "$(dirname "$0")/common.bash"

[[ $# == 1 && -n $1 && $1 != -* ]] || die "usage: ./dev install PREFIX"
prefix=$(from_caller "$1")
root=${DESTDIR:+$(from_caller "$DESTDIR")}$prefix
# Relative to PREFIX. Debian's packages use lib/x86_64-linux-gnu.
libdir=${NICD_LIBDIR:-lib}
lib=$root/$libdir

# Any user must be able to run the result, whatever the installer's umask.
umask 022
mkdir -p "$root"/{bin,include/nicd,lib/nicd} "$lib"/{pkgconfig,cmake/nicd,wireshark/extcap} ||
  die "cannot write to $root: choose another PREFIX, or run as a user who can"

build_product

# The loader searches /usr by itself. Elsewhere, a program must carry the library's place.
rpath=" -Wl,-rpath,\${libdir}"
[[ $prefix != /usr ]] || rpath=

# fill TEMPLATE DIRECTORY: installs a file of deploy/sdk.
fill() {
  local text
  text=$(<"deploy/sdk/$1.in")
  text=${text//@PREFIX@/"${prefix// /\\ }"}
  text=${text//@LIBDIR@/"$libdir"}
  text=${text//@RPATH@/"$rpath"}
  text=${text//@LIBDIR_TO_PREFIX@/"$(realpath --no-symlinks --relative-to="$lib" "$root")"}
  install -m 644 <(echo "${text//@VERSION@/"$(<VERSION)"}") "$2/$1"
}

programs=(bazel-bin/{daemon/nicd,tools/nicctl/nicctl,tools/nicperf/nicperf,tools/nicsim/nicsim})
install -m 755 "${programs[@]}" "$root/bin"
/usr/bin/python3 deploy/manuals.py "$(<VERSION)" "$root/share" "${programs[@]}"
install -m 644 bazel-bin/{tools/nicsim/libnicsim.so,client/pcap/libnicd-pcap.so,client/udp/libnicd-udp.so} "$root/lib/nicd"
ln -sfnr "$root/bin/nicctl" "$lib/wireshark/extcap/nicd"
install -m 755 bazel-bin/tools/nicsim/guest-{image,init} "$root/lib/nicd"
install -m 644 bazel-bin/libnicd.a "$lib"
for library in libnicd gpu/libnicd-gpu streams/libnicd-streams; do
  install -m 644 "bazel-bin/client/$library.so.1" "$lib"
  ln -sfn "${library#*/}.so.1" "$lib/${library#*/}.so"
done
install -m 644 client/include/nicd/* proto/nicd.proto "$root/include/nicd"
python=$root/lib/nicd/python/nicd
install -D -m 644 -t "$python" client/python/nicd/{*.py,py.typed} bazel-bin/client/python/nicd/libnicd-python.so
install -D -m 644 -t "$python/streams" client/python/nicd/streams/*.py
install -D -m 644 -t "$root/share/doc/nicd/examples" client/examples/*.{c,cc,py}
fill nicd.pc "$lib/pkgconfig"
fill nicd-streams.pc "$lib/pkgconfig"
fill nicd-config.cmake "$lib/cmake/nicd"
fill nicd-config-version.cmake "$lib/cmake/nicd"
say "installed nicd $(<VERSION) in $root"
