#!/usr/bin/env bash
# Gets podferry in both ways that a user would, and uses each binary away from the checkout. Two release builds.
# The second also runs the demo for a user's own cluster.
set -euo pipefail

repository=$(realpath "$(dirname "$0")/..")
cluster=$repository/tests/cluster/cluster.sh
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

try() { # PROGRAM
  "$1" translate -f - <"$repository/tests/demo/app.yaml" >translated.yaml
  grep -q '^kind: Pod$' translated.yaml
  # `ferry` returns only once a pod of the tenant runs on the host.
  # shellcheck disable=SC2016
  "$cluster" with bash -c 'trap "\"$0\" untenant $1" EXIT; "$0" ferry "$1" "$2"' "$cluster" "installed-$$" "$1" >/dev/null
  echo "$1 translates and runs."
}

"$repository/deploy/dist.sh"
tar -xzf "$repository"/dist/podferry-[0-9]*.tar.gz
try podferry-*/podferry

# Only the dependencies are the same in the shared target folder: the workspace is built from the commit.
cargo install --locked --git "file://$repository" --rev "$(git -C "$repository" rev-parse HEAD)" --root . \
  --target-dir "${CARGO_TARGET_DIR:-$repository/target}" podferry
try bin/podferry
"$cluster" with "$repository/tests/demo/attached.sh" "$work/bin/podferry"
