#!/bin/sh
# Installs the oldest and the newest Triton that kernelkiln supports, beside the pinned one.
set -eu

for version in 3.3.1 3.9.0; do
  folder=.toolchain/triton/$version
  [ -e "$folder/installed" ] && continue
  python3 -m venv --clear "$folder"
  "$folder/bin/python" -m pip install --quiet --no-deps "triton==$version"
  touch "$folder/installed"
done
