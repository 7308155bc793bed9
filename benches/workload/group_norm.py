"""A table of 480 variants of one kernel, in the form that ONNX Runtime's build reads."""

from itertools import product

import triton
import triton.language as tl


@triton.jit
def group_norm(
    x, out, gamma, beta, pixels, channels, group_size, eps,
    BLOCK_SIZE: tl.constexpr, HW_SIZE: tl.constexpr, SILU: tl.constexpr,
):  # fmt: skip
    channel = tl.program_id(1) * group_size + tl.arange(0, BLOCK_SIZE)[None, :]
    in_group = tl.arange(0, BLOCK_SIZE)[None, :] < group_size
    base = tl.program_id(0) * pixels * channels + channel
    total = tl.zeros((HW_SIZE, BLOCK_SIZE), tl.float32)
    squares = tl.zeros((HW_SIZE, BLOCK_SIZE), tl.float32)
    for start in range(0, pixels, HW_SIZE):
        pixel = start + tl.arange(0, HW_SIZE)[:, None]
        v = tl.load(x + base + pixel * channels, in_group & (pixel < pixels), 0.0).to(tl.float32)
        total += v
        squares += v * v
    mean = tl.sum(total) / (pixels * group_size)
    scale = tl.rsqrt(tl.sum(squares) / (pixels * group_size) - mean * mean + eps)
    scale *= tl.load(gamma + channel, in_group)
    shift = tl.load(beta + channel, in_group)
    for start in range(0, pixels, HW_SIZE):
        pixel = start + tl.arange(0, HW_SIZE)[:, None]
        live = in_group & (pixel < pixels)
        v = (tl.load(x + base + pixel * channels, live) - mean) * scale + shift
        if SILU:
            v *= tl.sigmoid(v)
        tl.store(out + base + pixel * channels, v, live)


def get_function_table():
    choices = product(["fp32", "fp16"], [0, 1], [4, 8, 16, 32], [1, 2, 4, 8, 16, 32], range(5))
    return [
        {
            "name": f"group_norm_{dtype}_s{silu}_b{block}_hw{rows}_w{2**log_warps}",
            "group": f"group_norm_{dtype}_s{silu}",
            "func": group_norm,
            "sig": f"*{dtype},*{dtype},*fp32,*fp32,i32,i32,i32,fp32",
            "kwargs": {
                "num_warps": 2**log_warps,
                "constants": {"BLOCK_SIZE": block, "HW_SIZE": rows, "SILU": silu},
            },
        }
        for dtype, silu, block, rows, log_warps in choices
    ]
