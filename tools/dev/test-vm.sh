#!/usr/bin/env bash
# test-vm [--quick|--full] [CASE...]  Run mlx5, rdma or systemd under Debian's kernels, in guests
# shellcheck source=tools/dev/common.bash
source "$(dirname "$0")/common.bash"

extent=usual cases=()
for word in "$@"; do
  case $word in
    --quick | --full) extent=${word#--} ;;
    mlx5 | rdma | systemd) cases+=("$word") ;;
    *) die "test-vm takes --quick or --full, and the cases mlx5, rdma and systemd; not $word" ;;
  esac
done
((${#cases[@]} > 0)) || cases=(mlx5 rdma systemd)

need_packages build test vm
find_captures
make_scratch
chmod 755 "$scratch" # Unprivileged users in the guests run what is there.
prefix=$scratch/prefix
./dev install "$prefix" >&2
mkdir "$scratch"/{passed,failed}
trap 'jobs -pr | xargs -r kill; rm -rf "$scratch"' EXIT
started=0

run_guest() {
  local name=$1 began=$SECONDS verdict=passed
  PATH=$prefix/bin:$PATH "$prefix/bin/nicsim" vm --timeout 900 "${@:2}" </dev/null &>"$scratch/$name.log" &
  trap 'kill $!' TERM
  wait $! || verdict=failed
  touch "$scratch/$verdict/$name"
  echo "== $name $verdict in $((SECONDS - began)) s" >>"$scratch/$name.log"
  flock "$scratch" cat "$scratch/$name.log"
}

# guest NAME ARGUMENT...: starts `nicsim vm ARGUMENT...` as soon as a core is free.
guest() {
  while (($(jobs -pr | wc -l) >= $(nproc))); do wait -n || true; done
  say "booting $1"
  ((++started))
  run_guest "$@" &
}

for name in "${cases[@]}"; do
  case $name in
    mlx5)
      # shellcheck source=tests/vm/mlx5/matrix.bash
      source tests/vm/mlx5/matrix.bash
      ;;
    rdma) guest rdma -- bash tests/vm/cases/rdma.sh ;;
    systemd)
      bash tests/vm/cases/systemd.prepare "$prefix" >&2
      guest systemd --systemd -- bash tests/vm/cases/systemd.sh "$prefix"
      ;;
  esac
  wait
done

passed=$(find "$scratch/passed" -type f | wc -l)
find "$scratch/failed" -type f -printf 'FAILED %f\n'
echo "$passed passed, $((started - passed)) failed"
((passed == started))
