#!/usr/bin/env bash
# Builds what a release consists of into dist/: the program's archive, the policy bundle and the chart.
set -euo pipefail
cd "$(dirname "$0")/.."

build=${CARGO_TARGET_DIR:-target}/release
cargo build --locked --release -p podferry
version=$("$build/podferry" --version | cut -d' ' -f2)
program=podferry-$version-$(rustc --print host-tuple)
policies=podferry-policies-$version

rm -rf dist
mkdir -p "dist/$program" "dist/$policies"
cp -R "$build/podferry" README.md LICENSE docs "dist/$program"
cp LICENSE "dist/$policies"
for manifest in policies/*/Cargo.toml; do
  name=$(basename "$(dirname "$manifest")")
  cp "$build/policies/wasm32-unknown-unknown/policy/podferry_policy_${name//-/_}.wasm" "dist/$policies/$name.wasm"
done
for folder in "$program" "$policies"; do
  tar -C dist -czf "dist/$folder.tar.gz" "$folder"
  rm -r "dist/$folder"
done

helm package deploy/chart --version "$version" --app-version "$version" --destination dist >/dev/null
ls dist/*
