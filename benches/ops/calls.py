"""Prints the host's seconds for one small call. Every contender allocates its result."""

import json
import statistics
import time

import layers
import layers_python
import layers_torch
import torch
import triton

CALLS = 300  # few enough never to fill the launch queue


def jit(x, y, alpha):
    out, n = torch.empty_like(x), x.numel()
    layers.scale_add[((n + 255) // 256,)](x, y, out, alpha, n, BLOCK=256)
    return out


@torch.library.triton_op("peer::scale_add", mutates_args=())
def triton_op(x: torch.Tensor, y: torch.Tensor, alpha: float) -> torch.Tensor:
    out, n = torch.empty_like(x), x.numel()
    kernel = torch.library.wrap_triton(layers.scale_add)
    kernel[(triton.cdiv(n, 256),)](x, y, out, alpha, n, BLOCK=256)
    return out


def module(x, y, alpha):
    out = torch.empty_like(x)
    layers_python.scale_add(x, y, out, alpha)
    return out


contenders = {
    "module": module,
    "package": layers_torch.scale_add,
    "torch_ops": torch.ops.layers.scale_add,
    "jit": jit,
    "triton_op": triton_op,
    "add": lambda x, y, alpha: torch.add(y, x, alpha=alpha),
}
x, y = torch.randn(2, 1024, device="cuda")
samples = {name: [] for name in contenders}
for _ in range(25):
    for name, call in contenders.items():
        torch.testing.assert_close(call(x, y, 2.0), 2 * x + y)
        start = time.perf_counter()
        for _ in range(CALLS):
            call(x, y, 2.0)
        samples[name].append((time.perf_counter() - start) / CALLS)
print(json.dumps({name: statistics.median(times) for name, times in samples.items()}))
