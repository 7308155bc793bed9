"""Six Triton kernels and their PyTorch wrappers, written with no thought of kernelkiln."""

import torch
import triton
import triton.language as tl


@triton.jit
def embed_kernel(tokens, table, out, width, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    col = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    vector = tl.load(table + tl.load(tokens + row) * width + col, mask=col < width)
    tl.store(out + row * width + col, vector, mask=col < width)


def embed(tokens, table):
    rows, width = len(tokens), table.shape[1]
    out = table.new_empty(rows, width)
    embed_kernel[(rows, triton.cdiv(width, 256))](tokens, table, out, width, BLOCK=256)
    return out


@triton.jit
def rms_norm_kernel(x, weight, out, cols, eps, BLOCK: tl.constexpr):
    col = tl.arange(0, BLOCK)
    at = tl.program_id(0) * cols + col
    v = tl.load(x + at, mask=col < cols, other=0.0).to(tl.float32)
    w = tl.load(weight + col, mask=col < cols)
    tl.store(out + at, v * tl.rsqrt(tl.sum(v * v) / cols + eps) * w, mask=col < cols)


def rms_norm(x, weight):
    rows, cols = x.shape
    assert weight.shape[0] == cols
    out = torch.empty_like(x)
    rms_norm_kernel[(rows,)](x, weight, out, cols, 1e-5, BLOCK=triton.next_power_of_2(cols))
    return out


@triton.autotune(
    configs=[
        triton.Config({"BM": 64, "BN": 64, "BK": 64}, num_warps=4),
        triton.Config({"BM": 16, "BN": 64, "BK": 128}, num_warps=2),
        triton.Config({"BM": 128, "BN": 128, "BK": 32}, num_warps=8),
    ],
    key=["M", "N", "K"],
)
@triton.heuristics({"EVEN_K": lambda args: args["K"] % args["BK"] == 0})
@triton.jit
def linear_kernel(
    x, weight, bias, out, M, N, K,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, EVEN_K: tl.constexpr,
):  # fmt: skip
    m = (tl.program_id(0) * BM + tl.arange(0, BM))[:, None]
    n = (tl.program_id(1) * BN + tl.arange(0, BN))[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        left, right = m < M, n < N
        if not EVEN_K:
            left, right = left & (k[None, :] < K), right & (k[:, None] < K)
        a = tl.load(x + m * K + k[None, :], mask=left, other=0.0)
        b = tl.load(weight + n * K + k[:, None], mask=right, other=0.0)
        total = tl.dot(a, b, total)
    if bias is not None:
        total += tl.load(bias + n, mask=n < N)
    tl.store(out + m * N + n, total, mask=(m < M) & (n < N))


def linear(x, weight, bias=None):
    M, K = x.shape
    N = weight.shape[0]
    assert weight.shape[1] == K
    out = x.new_empty(M, N)

    def grid(meta):
        return triton.cdiv(M, meta["BM"]), triton.cdiv(N, meta["BN"])

    linear_kernel[grid](x, weight, bias, out, M, N, K)
    return out


@triton.jit
def swiglu_kernel(gate, up, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    g = tl.load(gate + i, mask=i < n).to(tl.float32)
    tl.store(out + i, g * tl.sigmoid(g) * tl.load(up + i, mask=i < n), mask=i < n)


def swiglu(gate, up):
    assert gate.shape == up.shape
    out, n = torch.empty_like(gate), gate.numel()
    swiglu_kernel[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](gate, up, out, n, BLOCK=1024)
    return out


@triton.jit
def accumulate_kernel(total, x, n, BLOCK: tl.constexpr = 1024):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(total + i, tl.load(total + i, mask=i < n) + tl.load(x + i, mask=i < n), mask=i < n)


def accumulate(total, x):
    n = total.numel()
    accumulate_kernel[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](total, x, n)


@triton.jit
def softmax_kernel(x, out, cols, BLOCK: tl.constexpr):
    col = tl.arange(0, BLOCK)
    at = tl.program_id(0) * cols + col
    v = tl.load(x + at, mask=col < cols, other=-float("inf")).to(tl.float32)
    e = tl.exp(v - tl.max(v))
    tl.store(out + at, e / tl.sum(e), mask=col < cols)


def softmax(x):
    rows, cols = x.shape
    out = torch.empty_like(x, dtype=torch.float32)
    softmax_kernel[(rows,)](x, out, cols, BLOCK=triton.next_power_of_2(cols), num_warps=8)
    return out
