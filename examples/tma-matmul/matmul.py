"""c = a @ b.T by persistent programs: one for each multiprocessor, each taking many tiles.

Both kernels move their tiles through tensor descriptors, which Hopper serves with its TMA unit.
"""

import triton
import triton.language as tl


@triton.jit
def host_descriptors(
    a, b, c, M, N, K, workers,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, GROUP: tl.constexpr,
):  # fmt: skip
    """`a`, `b` and `c` are descriptors, which the launcher builds."""
    down, across = tl.cdiv(M, BM), tl.cdiv(N, BN)
    for tile in tl.range(tl.program_id(0), down * across, workers, flatten=True):
        # Tiles that run together share rows and columns, and so the L2 cache.
        m, n = tl.swizzle2d(tile // across, tile % across, down, across, GROUP)
        total = tl.zeros((BM, BN), tl.float32)
        for step in range(tl.cdiv(K, BK)):
            total = tl.dot(a.load([m * BM, step * BK]), b.load([n * BN, step * BK]).T, total)
        c.store([m * BM, n * BN], total.to(c.dtype))


@triton.jit
def device_descriptors(
    a, b, c, M, N, K, workers,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, GROUP: tl.constexpr,
):  # fmt: skip
    """`a`, `b` and `c` are pointers. Each program builds descriptors, in scratch memory."""
    left = tl.make_tensor_descriptor(a, [M, K], [K, 1], [BM, BK])
    right = tl.make_tensor_descriptor(b, [N, K], [K, 1], [BN, BK])
    result = tl.make_tensor_descriptor(c, [M, N], [N, 1], [BM, BN])
    host_descriptors(left, right, result, M, N, K, workers, BM, BN, BK, GROUP)
