"""Prints the seconds from importing a kernel to its result, once PyTorch has the GPU ready."""

import sys
import time

import torch

x = torch.ones(1024, device="cuda")
torch.cuda.synchronize()
start = time.perf_counter()
if sys.argv[1] == "kiln":
    import layers_torch

    out = layers_torch.scale_add(x, x, 2.0)
else:
    import layers

    out = torch.empty_like(x)
    layers.scale_add[(4,)](x, x, out, 2.0, 1024, BLOCK=256)
torch.cuda.synchronize()
print(time.perf_counter() - start)
assert out.tolist() == [3] * 1024
