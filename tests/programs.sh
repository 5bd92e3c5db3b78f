#!/usr/bin/env bash
# Puts in FOLDER/bin what the tests of policies need and PATH lacks: a registry, cosign and Node.
set -euo pipefail

COSIGN_VERSION=3.0.4
mkdir -p "${1:?usage: programs.sh FOLDER}/bin"
cd "$1"
PATH=$PATH:$PWD/bin

have() { type -P "$1" >/dev/null; }
as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

if ! have docker-registry || ! have npm; then
  have apt-get || { echo "install docker-registry and npm with your package manager, then retry" >&2 && exit 1; }
  as_root apt-get update
fi
have npm || as_root apt-get install -y --no-install-recommends npm

# Unpacked and not installed, since the package would start a registry that is open to the network.
if ! have docker-registry; then
  apt-get download docker-registry
  dpkg-deb --extract docker-registry_*.deb registry
  rm docker-registry_*.deb
  ln -sf ../registry/usr/bin/docker-registry bin/
fi

if have cosign; then
  exit
elif have micromamba; then
  micromamba create -y -q -p "$PWD/cosign" -c conda-forge cosign=$COSIGN_VERSION
  ln -sf ../cosign/bin/cosign bin/
else
  release=https://github.com/sigstore/cosign/releases/download/v$COSIGN_VERSION
  file=cosign-linux-$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
  curl -fsSL --retry 3 -O "$release/$file"
  curl -fsSL --retry 3 "$release/cosign_checksums.txt" | grep " $file\$" | sha256sum --check
  chmod 755 "$file"
  mv "$file" bin/cosign
fi
