#!/bin/sh
# Compiles the default bundle into FOLDER, which an image ships as ../lib/podferry, seen from the program.
#
#   precompile.sh PODFERRY FOLDER
set -eu

echo '{apiVersion: v1, kind: Namespace, metadata: {name: default}}' | PODFERRY_CACHE_DIR=$2 "$1" translate -f - >/dev/null
chmod -R a+rX "$2"
