#!/usr/bin/env bash
# Runs the suite against a fresh tenant. It is for inside the cluster:
#
#   tests/cluster/cluster.sh with tests/fidelity/run.sh PODFERRY NODE_MODE [ONLY]
set -euo pipefail

tests=$(dirname "$0")/..
cluster=$tests/cluster/cluster.sh
name=fidelity-$$
groups='^(core|kubelet)/'
if [[ $2 == single ]]; then groups=.; fi

finish() {
  (($? == 0)) || tail -n 50 "$PODFERRY_LAB/logs/$name-podferry.log" >&2 || true
  "$cluster" untenant $name
}
trap finish EXIT

echo "The fidelity suite, with nodes in $2 mode"
kubeconfig=$("$cluster" ferry $name "$1" --nodes "$2")
PYTHONPATH=$tests python3 -B -m fidelity --kubeconfig "$kubeconfig" --image localhost/busybox:lab --only "${3:-$groups}"
