import triton
import triton.language as tl


@triton.jit
def rms_norm(x, weight, out, x_stride, cols, eps, BLOCK: tl.constexpr):
    row, col = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    values = tl.load(x + row * x_stride + col, mask=col < cols, other=0.0)
    weights = tl.load(weight + col, mask=col < cols)
    scale = tl.rsqrt(tl.sum(values * values, 0) / cols + eps)
    tl.store(out + row * cols + col, values * scale * weights, mask=col < cols)
