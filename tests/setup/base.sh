#!/usr/bin/env bash
# Installs the Debian packages and the Python tools that the tests and linters need.
set -euo pipefail

packages=(
  binutils bubblewrap clang-19 cmake g++ gcc-aarch64-linux-gnu libamdhip64-dev libc6-dev-arm64-cross
  libzstd-dev lld-19 ninja-build pkg-config qemu-user rocm-device-libs runsc strace
)
missing=()
for package in "${packages[@]}"; do
  [[ $(dpkg-query -Wf '${Status}' "$package" 2>/dev/null) == *' installed' ]] || missing+=("$package")
done
if ((${#missing[@]})); then
  as_root=()
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -q
  "${as_root[@]}" apt-get install -qy --no-install-recommends "${missing[@]}"
  # It names only the compilers that were there when it was written.
  rm -f .toolchain/compilers/toolchain.yaml
fi

if ! cmp -s tests/setup/requirements.txt .toolchain/dev/requirements.txt; then
  "${PYTHON:-python3}" -m venv .toolchain/dev
  .toolchain/dev/bin/pip install -q -r tests/setup/requirements.txt
  cp tests/setup/requirements.txt .toolchain/dev/requirements.txt
fi
