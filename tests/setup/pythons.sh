#!/usr/bin/env bash
# Installs the Python versions that ops.sh does not, since each has its own bytecode.
set -euo pipefail

for version in 3.10 3.11 3.14 3.15; do
  prefix=$PWD/.toolchain/python/$version
  [[ -e $prefix/installed ]] && continue
  rm -rf "$prefix"
  micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "python=$version"
  touch "$prefix/installed"
done
