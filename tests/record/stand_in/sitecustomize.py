"""Gives Triton a driver with no GPU behind it: the JIT compiles, and its launches do nothing.

Triton's interpreter, which does compute, needs it too, for the autotuner's timer.
"""

import itertools
from types import SimpleNamespace

import triton
from triton.backends.compiler import GPUTarget
from triton.runtime import driver

LOADED_FIELDS = 4 if triton.__version__.startswith("3.3") else 5
ticks = itertools.count(1)


def time_once(launch, quantiles):
    """Each config is slower than the one before, so the first that runs is chosen."""
    launch()
    return [float(next(ticks))] * len(quantiles)


driver.set_active(
    SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
        get_benchmarker=lambda: time_once,
        launcher_cls=lambda source, metadata: lambda *arguments: None,
        utils=SimpleNamespace(
            get_device_properties=lambda device: {"max_shared_mem": 227 << 10},
            load_binary=lambda *arguments: (1, 1, 0, 0, 1024)[:LOADED_FIELDS],
            unload_module=lambda module: None,
        ),
    )
)
