import triton
import triton.language as tl
from indexing import block_offsets


@triton.jit
def scale(x, out, factor, n, BLOCK: tl.constexpr):
    offsets = block_offsets(BLOCK)
    inside = offsets < n
    tl.store(out + offsets, tl.load(x + offsets, mask=inside) * factor, mask=inside)
