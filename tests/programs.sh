#!/usr/bin/env bash
# Puts in FOLDER/bin what some tests need and PATH lacks: a registry, cosign, Go, Node, pip, Traefik, Prometheus,
# promtool and SeaweedFS.
set -euo pipefail

COSIGN_VERSION=3.0.4
GO_VERSION=1.26
NODE_VERSION=22
mkdir -p "${1:?usage: programs.sh FOLDER}/bin"
cd "$1"
PATH=$PWD/bin:$PATH

have() { type -P "$1" >/dev/null; }
as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }
is_at_least() { printf '%s\n' "$2" "$1" | sort --check=quiet --version-sort; }

# Debian's Go and Node are too old.
from_conda() {
  local package=$1 name=$2 program
  have micromamba || { echo "install $name, or micromamba to fetch it, then retry" >&2 && exit 1; }
  micromamba create -y -q -p "$PWD/${package%=*}" -c conda-forge "$package"
  for program in "${@:3}"; do ln -sf "../${package%=*}/bin/$program" bin/; done
}

has_go() { have go && have gofmt && is_at_least "$(go env GOVERSION)" go1.24; }
has_pip() { python3 -m pip --version &>/dev/null; }
# jco takes these, and nothing between them.
has_node() {
  have node && have npm || return
  local version
  version=$(node --version)
  is_at_least "$version" v22.12 || { [[ $version == v20.* ]] && is_at_least "$version" v20.19; }
}

has_go || from_conda go-nocgo=$GO_VERSION "Go $GO_VERSION" go gofmt
has_node || from_conda nodejs=$NODE_VERSION "Node.js $NODE_VERSION" node npm
have traefik || from_conda traefik=3.6 Traefik traefik
have weed || from_conda seaweedfs=4.18 SeaweedFS weed
have prometheus || from_conda prometheus=2.34 Prometheus prometheus

if ! have docker-registry || ! have promtool || ! has_pip; then
  have apt-get || { echo "install docker-registry, promtool and pip with your package manager, then retry" >&2 && exit 1; }
  as_root apt-get update
fi
has_pip || as_root apt-get install -y --no-install-recommends python3-pip

# Unpacked and not installed, since the package would start a registry that is open to the network.
if ! have docker-registry; then
  apt-get download docker-registry
  dpkg-deb --extract docker-registry_*.deb registry
  rm docker-registry_*.deb
  ln -sf ../registry/usr/bin/docker-registry bin/
fi

# conda-forge's Prometheus comes without it. Debian 13 has moved it to a package of its own.
if ! have promtool; then
  apt-get download promtool 2>/dev/null || apt-get download prometheus
  dpkg-deb --fsys-tarfile prom*.deb | tar --extract --directory bin --strip-components 3 ./usr/bin/promtool
  rm prom*.deb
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
