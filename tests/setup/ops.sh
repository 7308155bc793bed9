#!/usr/bin/env bash
# Installs the CPU builds of PyTorch, JAX and TensorFlow. PyPI's PyTorch brings gigabytes of CUDA,
# so that comes from conda-forge. A second, newer Python and PyTorch show that one binary serves both.
set -euo pipefail

install() {
  local prefix=$PWD/.toolchain/$1 conda=$2 wheels=${3-}
  [[ $(cat "$prefix/installed" 2>/dev/null) == "$conda $wheels" ]] && return
  rm -rf "$prefix"
  # shellcheck disable=SC2086 # each holds several packages
  micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge $conda
  # shellcheck disable=SC2086
  [[ -z $wheels ]] || "$prefix/bin/python" -m pip install --quiet --no-cache-dir --root-user-action ignore $wheels
  echo "$conda $wheels" >"$prefix/installed"
}

set -f
install ops "python=3.12 pip pytorch=2.10.0=cpu_generic*" "jax==0.11.2 tensorflow-cpu==2.22.1 pytest==9.2.0"
install ops-newer "python=3.13 pytorch=2.14.1=cpu_mkl* pip numpy" "pytest==9.2.0"
