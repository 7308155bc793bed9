#!/usr/bin/env bash
# Installs a CPU build of PyTorch for the Python version that the Tritons were installed for, so
# that the tests of `kiln record` can put any of them on its path.
set -euo pipefail

prefix=$PWD/.toolchain/record
version=$(python3 -c 'import sys; print("%d.%d" % sys.version_info[:2])')
# Triton 3.6's interpreter fails on NumPy 2.4.
packages=("python=$version" "pytorch=2.10.0=cpu_generic*" numpy=2.2)
[[ $(cat "$prefix/installed" 2>/dev/null) == "${packages[*]}" ]] && exit
rm -rf "$prefix"
micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "${packages[@]}"
echo "${packages[*]}" >"$prefix/installed"
