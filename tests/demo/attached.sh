#!/usr/bin/env bash
# Runs the demo as on a user's own cluster, which the local one stands for. It is for inside the cluster:
#
#   tests/cluster/cluster.sh with tests/demo/attached.sh PODFERRY
set -euo pipefail

here=$(dirname "$0")
source "$here/../cluster/common.sh"
source "$here/../cluster/addresses.sh"
work=$(mktemp -d)
export PODFERRY_LAB=$work/lab HOST_KUBECONFIG=$KUBECONFIG PODFERRY_ADDRESS=$ADDRESS
export PODFERRY_BUSYBOX_IMAGE=$BUSYBOX_IMAGE PODFERRY_DNS_IMAGE=$DNS_IMAGE
trap '"$here/demo.sh" stop; rm -rf "$work"' EXIT

"$here/demo.sh" start "$1"
"$here/demo.sh" stop
left=$(kubectl get namespace podferry-demo --ignore-not-found)
[[ -z $left ]] || die "the demo has left its namespace on the host"
