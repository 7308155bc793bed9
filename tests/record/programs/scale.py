"""Launches a tuned kernel for each DTYPE:SIZE on the command line, and a plain one."""

import sys

import torch
import triton
import triton.language as tl


@triton.autotune([triton.Config({"BLOCK": 32}), triton.Config({"BLOCK": 64})], key=["n"])
@triton.heuristics({"WIDTH": lambda args: triton.next_power_of_2(args["n"])})
@triton.jit
def scale(x, out, factor, n, BLOCK: tl.constexpr, WIDTH: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, mask=i < n) * factor, mask=i < n)


@triton.jit
def clear(x, n):
    tl.store(x + tl.program_id(0), 0)


def main(dtype, n):
    x = torch.arange(n).to(dtype)
    out = torch.zeros_like(x)
    scale[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x, out, 2.0, n)
    clear[(int(str(n)),)](x, n)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        dtype, size = argument.split(":")
        n = int(size)  # The kernels' own `n` hides this one.
        main(getattr(torch, dtype), n)
