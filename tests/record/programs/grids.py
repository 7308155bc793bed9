"""One kernel for each way of writing a grid. A kernel's name is its case in test_formulas.py."""

import functools
import math

import torch
import triton
import triton.language as tl
from triton import cdiv as divide_up

LIMIT = 4096
x = torch.zeros(6, 40)


@triton.jit
def closure(x, n, BLOCK: tl.constexpr): ...
@triton.jit
def helper(x, n, BLOCK: tl.constexpr): ...
@triton.jit
def ceiling(x, n, BLOCK: tl.constexpr): ...
@triton.jit
def rows(x, stride, step, cols, BLOCK: tl.constexpr): ...
@triton.jit
def equal_by_chance(x, n): ...
@triton.jit
def reassigned(x, n): ...
@triton.jit
def branch(x, n): ...
@triton.jit
def opaque(x, n): ...
@triton.jit
def by_hand(x, n, BLOCK: tl.constexpr): ...
@triton.jit
def single(x, n, BLOCK: tl.constexpr): ...
@triton.jit
def two_sites(x, n, BLOCK: tl.constexpr): ...
@triton.jit
def square(x, M, N): ...
@triton.jit
def mutated(x, n): ...
@triton.jit
def attribute(x, n): ...
@triton.jit
def handed_over(x, n, BLOCK: tl.constexpr): ...
@triton.jit
def partial(x, n, BLOCK: tl.constexpr): ...
@triton.jit
def top_level(x, n, BLOCK: tl.constexpr): ...
@triton.jit
def in_a_loop(x, n): ...


def blocks(total, size):
    return (total + size - 1) // size


def settings(cols):
    block = min(LIMIT, triton.next_power_of_2(cols))
    warps = 4
    if block >= 128:
        warps = 8
    return block, warps


def launch_most(x):
    n = x.numel()
    closure[lambda meta: (divide_up(n, meta["BLOCK"]),)](x, n, BLOCK=64)
    size = 32
    helper[(blocks(x.numel(), size), 1)](x, n=n, BLOCK=size)
    ceiling[(math.ceil(n / 128),)](x, n, 128)
    equal_by_chance[(x.shape[0],)](x, len(x.tolist()))
    opaque[(sum(x.shape) % 7, x.size(-1))](x, x.shape[1])
    by_hand[(1,)](x, 240, BLOCK=256)
    two_sites[(triton.cdiv(n, 256),)](x, n, BLOCK=256)
    two_sites[(1,)](x, n, BLOCK=256)
    square[(n * n // 1000,)](x, n, n)

    grid = [n // 120]
    grid[0] += 0
    mutated[tuple(grid)](x, n)

    grid = (n // 120,)
    n = x.shape[0] * 40
    reassigned[grid](x, n)

    count = n // 120
    if n > 1000:
        count = 8
    branch[(count,)](x, n)


def launch_rows(x):
    count, cols = x.shape
    block, warps = settings(cols)
    rows[(count,)](x, *x.stride(), cols, BLOCK=block, num_warps=warps)


def launch_single(x, n):
    if n > 256:
        raise ValueError
    single[(1,)](x, n, BLOCK=256)


class Layer:
    def __init__(self):
        self.heads = 3

    def __call__(self, x):
        attribute[(self.heads, x.shape[0])](x, x.shape[0])


def launch_with(grid, x):
    handed_over[grid](x, x.numel(), BLOCK=16)


def make_grid(total):
    return lambda meta: (triton.cdiv(total, meta["BLOCK"]),)


launch_most(x)
launch_rows(x)
launch_rows(torch.zeros(2, 200)[:, :100])
launch_single(x, 240)
Layer()(x)
launch_with(make_grid(240), x)
partial[functools.partial(lambda total, meta: (total // meta["BLOCK"],), 240)](x, 240, BLOCK=16)
size = 240
top_level[(triton.cdiv(size, 64),)](x, size, BLOCK=64)
programs = size // 120
for _ in range(1):
    in_a_loop[(programs,)](x, size)
    size = 2
