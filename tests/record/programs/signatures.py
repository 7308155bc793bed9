"""Kernels whose arguments, constants and configs vary. Each is a case in test_signatures.py."""

import torch
import triton
import triton.language as tl
from library.kernels import imported

CONFIGS = [triton.Config({"BLOCK": size}, num_warps=size // 32) for size in (32, 64, 128)]


@triton.heuristics({"HAS_BIAS": lambda a: a["bias"] is not None, "ODD": lambda a: a["n"] % 2 == 1})
@triton.jit
def optional(x, bias, unused, n, HAS_BIAS: tl.constexpr, ODD: tl.constexpr):
    if HAS_BIAS:
        tl.store(x, tl.load(bias))


@triton.jit
def typed(x, out, stats, big, OUT: tl.constexpr):
    tl.store(out, tl.load(x).to(OUT))


@triton.jit
def activation(x, KIND: tl.constexpr, SCALE: tl.constexpr): ...


@triton.jit
def combinations(x, DIM: tl.constexpr, CAUSAL: tl.constexpr):
    tl.static_assert(CAUSAL or DIM == 16)


@triton.jit(do_not_specialize=["seed"])
def annotated(x, seed, offset: tl.int64, gain: tl.float32, n): ...


@triton.jit
def store_to(pointer, value):
    tl.store(pointer, value)


@triton.jit
def flows(read, index, direct, through_helper, atomic, block):
    value = tl.load(read + tl.load(index))
    moved = direct + tl.load(index)
    tl.store(moved, value.to(read.dtype.element_ty))
    store_to(through_helper, tl.load(read))
    tl.atomic_add(atomic, value)
    tl.store(
        tl.make_block_ptr(block, (1,), (1,), (0,), (1,), (0,)), value + tl.zeros([1], tl.float32)
    )


@triton.autotune(CONFIGS, key=["n"])
@triton.jit
def failing_config(x, n, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK != 64)


def at_most_n(configs, args, **_):
    return [config for config in configs if config.kwargs["BLOCK"] <= args["n"]]


@triton.autotune(CONFIGS, key=["n"], prune_configs_by={"early_config_prune": at_most_n})
@triton.jit
def pruned(x, n, BLOCK: tl.constexpr): ...


@triton.autotune(CONFIGS, key=["n"])
@triton.jit
def opaque_grid(x, n, BLOCK: tl.constexpr): ...


def clear(args):
    args["x"].zero_()


@triton.autotune([triton.Config({"BLOCK": size}, pre_hook=clear) for size in (32, 64)], key=["n"])
@triton.jit
def hooked(x, n, BLOCK: tl.constexpr): ...


@triton.jit
def takes_a_tuple(x, SHAPE: tl.constexpr): ...


@triton.jit
def reserved(x, null): ...


def plain_function(x): ...


wrapped_later = triton.jit(plain_function)


def main(x, sizes):
    wrapped_later[(1,)](x[5:5])
    reserved[(1,)](x, 2)
    optional[(1,)](x, x, None, len(x))
    optional[(1,)](x, None, None, len(x))
    for dtype, out, big in [(torch.float16, tl.float16, 2), (torch.float32, tl.float32, 1 << 40)]:
        typed[(1,)](x.to(dtype), x.to(dtype), x, big, OUT=out)
    activation[(1,)](x, KIND="relu", SCALE=1e-5)
    activation[(1,)](x, KIND="None", SCALE=1e-5)
    for dim, causal in [(16, False), (16, True), (32, True)]:
        combinations[(1,)](x, DIM=dim, CAUSAL=causal)
    for n in sizes:
        annotated[(n,)](x, 16, 3, 1, n)
    flows[(1,)](x, x.int(), x.clone(), x.clone(), x.clone(), x.clone())
    imported[(1,)](x)
    for n in sizes:
        pruned[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x, n)  # noqa: B023
    failing_config[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x, n)
    opaque_grid[lambda meta: (len(range(0, n, meta["BLOCK"])),)](x, n)
    hooked[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x, n)
    takes_a_tuple[(1,)](x, SHAPE=(1, 2))

    @triton.jit
    def nested(x): ...

    nested[(1,)](x)


main(torch.zeros(128), [64, 100])
