# Sourced by `./dev test-vm mlx5`: which tests run in which guests.
# shellcheck disable=SC2154 # That script sets $extent and $prefix.

bazel build //tests/vm/mlx5:guest_test //tests/conformance/cabled:conformance_test
programs=$(realpath bazel-bin)/tests

# suite NAME KERNEL FILTER [CARD_OPTION...]
suite() {
  guest "$1" --kernel "$2" "${@:4}" -- env ${NICD_CAPTURES:+"NICD_CAPTURES=$NICD_CAPTURES"} \
    "$programs/vm/mlx5/guest_test" --gtest_brief=1 --gtest_color=no "--gtest_filter=$3"
}

# cabled NAME KERNEL DRIVER FILTER: the suite as `./dev test-hardware` runs it on a real card.
cabled() {
  guest "$1" --kernel "$2" -- bash tests/vm/cases/cabled.sh "$3" "$programs/conformance/cabled/conformance_test" \
    --gtest_brief=1 --gtest_color=no "--gtest_filter=$4"
}

late_card() { guest "service-$1" --kernel "$1" --systemd -- bash tests/vm/cases/late-card.sh "$prefix"; }

lacking() {
  suite "lacking-$1" "$1" 'Lacking.*' --without={compression,free-running-clock,delay-drop,end-padding}
}

readonly MAIN_JOB='Jobs.AnUnprivilegedUser*' OTHERS='Jobs.*:Tuning.*:Kernel.*:Snooping.*:Masks.*:Peers.*:Rdma.*'
# What differs from one receive mode to the next.
readonly EACH_MODE='*.FramesArrive*:*.AMirrorsFramesReach*'

case $extent in
  quick)
    suite suite-6.1 6.1 'Guest/*/striding_compressed'
    suite jobs-6.1 6.1 "$MAIN_JOB:Jobs.Loopback*:Kernel.TheFirstLoss*:Snooping.A[FMT]*:*.FramesArrive*/verbs"
    ;;
  usual)
    suite modes-6.1 6.1 "Guest/*/striding_compressed:$EACH_MODE:*.AnErrorCosts*"
    suite modes-6.12 6.12 "Guest/*/striding:$EACH_MODE:*.AllTrafficSpreads*"
    suite kernel-6.1 6.1 "$OTHERS"
    suite kernel-6.12 6.12 "$OTHERS:Udmabuf.*"
    cabled xdp-6.1 6.1 xdp 'Cabled/*.FramesArrive*:Cabled/*.Sent*:Cabled/*.EachKind*'
    cabled xdp-6.12 6.12 xdp 'Cabled/*.FramesArrive*:Cabled/*.Checksums*:Cabled/*.AllTraffic*'
    late_card 6.1
    late_card 6.12
    lacking 6.1
    ;;
  full)
    for kernel in 6.1 6.12; do
      suite "striding-$kernel" $kernel 'Guest/*/striding*'
      suite "cyclic-$kernel" $kernel 'Guest/*/legacy*:Guest/*/verbs'
      suite "kernel-$kernel" $kernel "$OTHERS"
      for driver in xdp mlx5; do cabled "cabled-$driver-$kernel" $kernel $driver 'Cabled/*'; done
      late_card $kernel
      lacking $kernel
      suite "cx4-$kernel" $kernel "Guest/*/legacy_compressed" --card cx4 --cross-ring-end
      suite "cx4lx-$kernel" $kernel "Guest/*/striding" --card cx4lx
      suite "cx5-$kernel" $kernel "Guest/*/striding_scatter_compressed:$MAIN_JOB" --card cx5 --cross-ring-end --max-block 13
      suite "cx7-$kernel" $kernel "Guest/*/striding_compressed" --card cx7 --extra-strides 1
    done
    suite udmabuf-6.12 6.12 'Udmabuf.*'
    ;;
esac
