"""A kernel file in the form that ONNX Runtime's build reads."""

import triton
import triton.language as tl


@triton.jit
def softmax(out, x, x_stride, out_stride, cols, BLOCK_SIZE: tl.constexpr):
    row, col = tl.program_id(0), tl.arange(0, BLOCK_SIZE)
    v = tl.load(x + row * x_stride + col, mask=col < cols, other=-float("inf")).to(tl.float32)
    e = tl.exp(v - tl.max(v, 0))
    tl.store(out + row * out_stride + col, e / tl.sum(e, 0), mask=col < cols)


def get_function_table():
    return [
        {
            "name": f"softmax_{dtype}_{block}",
            "group": f"softmax_{dtype}",
            "func": softmax,
            "sig": f"*{dtype},*{dtype},i32,i32,i32",
            "kwargs": {"num_warps": warps, "constants": {"BLOCK_SIZE": block}},
        }
        for dtype in ["fp32", "fp16"]
        for block, warps in [(1024, 4), (4096, 8)]
    ]
