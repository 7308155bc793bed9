#!/usr/bin/env bash
# Installs Nix, which the tests run on a store of their own with no daemon, and nixfmt.
set -euo pipefail
source tests/setup/debian.bash

home=$(realpath -m .toolchain)/nix
stamp=$(cat "$0" tests/setup/debian.bash | sha256sum)
[[ $(cat "$home/installed" 2>/dev/null) == "$stamp" ]] && exit

command -v micromamba >/dev/null || {
  echo "error: the Nix tests install patchelf with micromamba, which is not on PATH; install it and run this again" >&2
  exit 1
}

rm -rf "$home/debian" "$home/patchelf"
mkdir -p "$home/bin"
micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$home/patchelf" patchelf=0.17.2

# This release's Nix needs its own C library, whatever the system has.
unpack_debian trixie "$home/debian" 'nix-bin=2.26.*'
libraries=$home/debian/usr/lib/$(uname -m)-linux-gnu
cp "$home/debian/usr/bin/nix" "$home/bin/nix"
"$home/patchelf/bin/patchelf" --set-interpreter "$libraries"/ld-linux-*.so.? --force-rpath --set-rpath "$libraries" "$home/bin/nix"
ln -sf nix "$home/bin/nix-build"

cargo install --quiet --locked --debug --root "$home" nixfmt_rs@0.5.3

echo "$stamp" >"$home/installed"
