import triton
import triton.language as tl


@triton.jit
def optional(x, bias, stride, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    value = i if bias is None else i + tl.load(bias)
    tl.store(x + i * stride, value, mask=i < n)


@triton.jit
def device_tma(x, out, rows):
    source = tl.make_tensor_descriptor(x, [rows, 64], [64, 1], [16, 64])
    target = tl.make_tensor_descriptor(out, [rows, 64], [64, 1], [16, 64])
    corner = tl.program_id(0) * 16
    target.store([corner, 0], source.load([corner, 0]) + 1)


@triton.jit
def host_tma(x, shift, out):
    corner = tl.program_id(0) * 16
    out.store([corner, 0], x.load([corner, 0]) + shift)


@triton.jit
def paired(out):
    tl.store(out + tl.program_id(0) * 256 + tl.arange(0, 256), tl.program_id(0))
