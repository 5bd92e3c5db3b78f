#!/usr/bin/env bash
# Runs the benchmark in a network namespace that has only loopback. Arguments are those of __main__.py.
set -euo pipefail

user=()
((EUID == 0)) || user=(--map-root-user)
PYTHONPATH=$(realpath "$(dirname "$0")/..")
export PYTHONPATH PATH=$PATH:/usr/sbin:/sbin
# This scenario starts no server, and its toolchains fetch their packages.
[[ " $* " != *" --only=languages "* ]] || exec python3 -B -m bench "$@"
[[ " $* " != *" --only=tenant "* ]] || exec "$PYTHONPATH/cluster/cluster.sh" with env PYTHONPATH="$PYTHONPATH" python3 -B -m bench "$@"
# A fleet has several sockets for each tenant.
ulimit -n "$(ulimit -Hn)"
unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY
exec unshare --net "${user[@]}" sh -c 'ip link set lo up && exec python3 -B -m bench "$@"' sh "$@"
