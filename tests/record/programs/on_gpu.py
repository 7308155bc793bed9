"""Launches the TMA matmul example in both forms: small, above the data cap, and in a CUDA graph."""

import torch
import triton
from matmul import device_descriptors, host_descriptors
from triton.tools.tensor_descriptor import TensorDescriptor

TILES = {"BM": 64, "BN": 64, "BK": 64, "GROUP": 8}
WORKERS = torch.cuda.get_device_properties().multi_processor_count


def multiply(a, b):
    (M, K), N = a.shape, b.shape[0]
    assert b.shape[1] == K
    c, d = a.new_empty(M, N), a.new_empty(M, N)
    descriptors = [TensorDescriptor.from_tensor(tensor, [64, 64]) for tensor in (a, b, c)]
    host_descriptors[(WORKERS,)](*descriptors, M, N, K, WORKERS, **TILES)
    device_descriptors[(WORKERS,)](a, b, d, M, N, K, WORKERS, **TILES)


def random(*shape):
    return torch.randn(shape, dtype=torch.float16, device="cuda")


triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.uint8, device="cuda"))
multiply(random(80, 96), random(112, 96))
multiply(random(2048, 512), random(2048, 512))
operands = random(16, 32), random(48, 32)
with torch.cuda.graph(torch.cuda.CUDAGraph()):
    multiply(*operands)
