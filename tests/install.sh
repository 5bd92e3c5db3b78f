#!/usr/bin/env bash
# Installs the last commit as a user would, and uses that binary away from the checkout. A cold release build.
set -euo pipefail

repository=$(realpath "$(dirname "$0")/..")
cluster=$repository/tests/cluster/cluster.sh
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

cargo install --locked --git "file://$repository" --rev "$(git -C "$repository" rev-parse HEAD)" --root . podferry

bin/podferry translate -f - <"$repository/tests/demo/app.yaml" >translated.yaml
grep -q '^kind: Pod$' translated.yaml

# `ferry` returns only once a pod of the tenant runs on the host.
# shellcheck disable=SC2016
"$cluster" with bash -c 'trap "\"$0\" untenant $1" EXIT; "$0" ferry "$1" bin/podferry' "$cluster" "installed-$$" >/dev/null
echo "The installed binary translates and runs."
