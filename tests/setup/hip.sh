#!/usr/bin/env bash
# Makes a ROCm root that knows gfx942, which Debian's device libraries do not: conda-forge's
# bitcode beside Debian's HIP headers.
set -euo pipefail

prefix=$PWD/.toolchain/hip
package=rocm-device-libs=6.4.3
[[ $(cat "$prefix/installed" 2>/dev/null) == "$package" ]] && exit
rm -rf "$prefix"
micromamba create --quiet --yes --no-deps --prefix "$prefix" --channel conda-forge "$package"
mkdir -p "$prefix/include" "$prefix/share"
ln -s /usr/include/hip "$prefix/include/hip"
ln -s /usr/share/hip "$prefix/share/hip"
echo "$package" >"$prefix/installed"
