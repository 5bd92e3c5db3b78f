#!/usr/bin/env bash
# Bare control planes on loopback, named host, tenant-1, tenant-2 and so on. Each has an etcd of its own.
#
#   start DIR TENANTS   writes DIR/NAME/kubeconfig, a cluster admin's; DIR must be new
#   stop DIR            ends what start started and drops the data; the logs stay
set -euo pipefail

FIRST_PORT=16440

spawn() { # NAME COMMAND...
  "${@:2}" >"$dir/$1.log" 2>&1 </dev/null &
  echo $! >>"$root/pids"
}

certificate() { # NAME SUBJECT OPENSSL_ARG...
  openssl req -x509 -days 30 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 \
    -keyout "$dir/$1.key" -out "$dir/$1.crt" -subj "$2" "${@:3}" 2>>"$dir/openssl.log"
}

await() { # PATH
  for _ in {1..480}; do
    curl -fs -m 2 --noproxy '*' -o /dev/null --cacert "$dir/ca.crt" --cert "$dir/admin.crt" \
      --key "$dir/admin.key" "$server$1" && return
    sleep 0.5
  done
  echo "$server$1 does not answer; see the logs in $dir" >&2
  return 1
}

plane() { # NAME PORT
  local dir=$root/$1 server=https://127.0.0.1:$(($2 + 1))
  local etcd=http://127.0.0.1:$(($2 + 2)) peer=http://127.0.0.1:$(($2 + 3))
  local leaf=(-CA "$dir/ca.crt" -CAkey "$dir/ca.key" -addext "basicConstraints=critical,CA:FALSE")
  mkdir "$dir"
  certificate ca "/CN=$1-ca" -addext keyUsage=critical,keyCertSign,digitalSignature
  certificate server /CN=apiserver "${leaf[@]}" -addext subjectAltName=IP:127.0.0.1,DNS:localhost
  certificate admin /O=system:masters/CN=admin "${leaf[@]}"
  openssl genrsa -out "$dir/sa.key" 2048 2>>"$dir/openssl.log"
  cat >"$dir/kubeconfig" <<JSON
{"apiVersion": "v1", "kind": "Config", "current-context": "$1",
 "contexts": [{"name": "$1", "context": {"cluster": "$1", "user": "admin"}}],
 "clusters": [{"name": "$1", "cluster": {"server": "$server", "certificate-authority": "$dir/ca.crt"}}],
 "users": [{"name": "admin", "user": {"client-certificate": "$dir/admin.crt", "client-key": "$dir/admin.key"}}]}
JSON
  spawn etcd etcd --data-dir "$dir/etcd" --unsafe-no-fsync --listen-client-urls "$etcd" \
    --advertise-client-urls "$etcd" --listen-peer-urls "$peer" \
    --initial-advertise-peer-urls "$peer" --initial-cluster "default=$peer"
  # No node controller runs here, so nothing would lift the not-ready taint from a new node.
  spawn apiserver kube-apiserver --etcd-servers "$etcd" --bind-address 127.0.0.1 \
    --advertise-address 127.0.0.1 --secure-port $(($2 + 1)) --endpoint-reconciler-type none \
    --tls-cert-file "$dir/server.crt" --tls-private-key-file "$dir/server.key" \
    --client-ca-file "$dir/ca.crt" --authorization-mode Node,RBAC \
    --service-account-issuer https://kubernetes.default.svc.cluster.local \
    --service-account-key-file "$dir/sa.key" --service-account-signing-key-file "$dir/sa.key" \
    --service-cluster-ip-range 10.96.0.0/16 --disable-admission-plugins TaintNodesByCondition
  await /readyz
  # Only controllers that watch no pods, so that they take no CPU from a measurement.
  spawn controller-manager kube-controller-manager --kubeconfig "$dir/kubeconfig" --secure-port 0 \
    --leader-elect=false --root-ca-file "$dir/ca.crt" --controllers serviceaccount,root-ca-cert-publisher
  await /api/v1/namespaces/default/serviceaccounts/default
}

start() { # TENANTS
  local index name starting=()
  mkdir -m 700 "$root"
  trap 'jobs -pr | xargs -r kill' EXIT
  for ((index = 0; index <= $1; index++)); do
    name=tenant-$index
    ((index)) || name=host
    plane "$name" $((FIRST_PORT + 10 * index)) &
    starting+=($!)
    # An API server that is starved of CPU while it starts gives up.
    if ((${#starting[@]} > $(nproc))); then
      wait "${starting[0]}"
      starting=("${starting[@]:1}")
    fi
  done
  for index in "${starting[@]}"; do wait "$index"; done
}

stop() {
  [[ -f $root/pids ]] || return 0
  local pid
  while read -r pid; do
    # A pid that was given to another process does not name DIR in its arguments.
    grep -qsF "$root/" "/proc/$pid/cmdline" || continue
    kill -KILL "$pid"
    # Its ports are taken until its last thread has ended.
    while grep -qs '^State:.[^ZX]' "/proc/$pid"/task/*/status; do sleep 0.05; done
  done <"$root/pids"
  rm -rf "$root/pids" "$root"/*/etcd
}

case ${1:-}/$# in
  start/3 | stop/2)
    root=$(realpath -m "$2")
    "$1" "${@:3}"
    ;;
  *)
    sed -n '2,/^set /s/^# \?//p' "$0" >&2
    exit 2
    ;;
esac
