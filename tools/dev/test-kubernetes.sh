#!/usr/bin/env bash
# test-kubernetes       Validate the manifests against a real kube-apiserver (needs micromamba)
# shellcheck source=tools/dev/common.bash
source "$(dirname "$0")/common.bash"

(($# == 0)) || die "usage: ./dev test-kubernetes"
need_packages kubernetes
programs=${XDG_CACHE_HOME:-$HOME/.cache}/nicd/kubernetes
if [[ ! -x $programs/bin/kube-apiserver ]]; then
  command -v micromamba >/dev/null || die "install micromamba, which fetches kube-apiserver and etcd"
  micromamba create --yes --quiet --prefix "$programs" --channel conda-forge \
    etcd kubernetes-client kubernetes-server >&2
fi

make_scratch
servers=()
stop_servers() {
  # Their data is about to be deleted, so nothing needs a graceful end.
  kill -KILL "${servers[@]}" 2>/dev/null || true
  wait 2>/dev/null
  rm -rf "$scratch"
}
trap stop_servers EXIT

read -r client_port peer_port api_port < <(python3 -c '
import socket
sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(3)]
print(*(s.getsockname()[1] for s in sockets))')
etcd=http://127.0.0.1:$client_port peer=http://127.0.0.1:$peer_port
token=$(openssl rand -hex 16)
echo "$token,admin,admin,system:masters" >"$scratch/tokens"
openssl ecparam -name prime256v1 -genkey -noout -out "$scratch/accounts.key"
touch "$scratch/kubeconfig"

"$programs/bin/etcd" --data-dir "$scratch/etcd" --unsafe-no-fsync \
  --listen-client-urls "$etcd" --advertise-client-urls "$etcd" --listen-peer-urls "$peer" \
  --initial-advertise-peer-urls "$peer" --initial-cluster "default=$peer" &>"$scratch/etcd.log" &
servers+=($!)
"$programs/bin/kube-apiserver" --etcd-servers "$etcd" --cert-dir "$scratch" \
  --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port "$api_port" \
  --endpoint-reconciler-type none --service-cluster-ip-range 10.0.0.0/24 \
  --token-auth-file "$scratch/tokens" --authorization-mode RBAC \
  --service-account-issuer https://127.0.0.1 --service-account-key-file "$scratch/accounts.key" \
  --service-account-signing-key-file "$scratch/accounts.key" &>"$scratch/apiserver.log" &
servers+=($!)

# The empty kubeconfig keeps it away from the user's own clusters.
kubectl() {
  "$programs/bin/kubectl" --kubeconfig "$scratch/kubeconfig" --cache-dir "$scratch/cache" \
    --server "https://127.0.0.1:$api_port" --certificate-authority "$scratch/apiserver.crt" \
    --token "$token" --request-timeout 60s "$@"
}
apply() { kubectl apply --server-side --validate=strict --warnings-as-errors "$@"; }

deadline=$((SECONDS + 180))
until kubectl get --raw /readyz &>/dev/null; do
  if ((SECONDS > deadline)) || ! kill -0 "${servers[1]}" 2>/dev/null; then
    tail -n 20 "$scratch"/*.log >&2
    die "kube-apiserver did not become ready"
  fi
  sleep 1
done

apply --filename deploy/kubernetes/nicd.yaml
kubectl --namespace nicd create serviceaccount default # A cluster's controllers would.
apply --filename deploy/kubernetes/reader.yaml

# The server must be able to say no.
if refusal=$(sed s/hostNetwork/hostNetwerk/ deploy/kubernetes/nicd.yaml | apply --filename - 2>&1) ||
  [[ $refusal != *hostNetwerk* ]]; then
  die "a misspelt field was not refused: $refusal"
fi
say "$("$programs/bin/kube-apiserver" --version) accepts the manifests"
