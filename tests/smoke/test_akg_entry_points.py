"""The harness as a shared object, called as AKG's driver calls it."""

import json
import re
import sys

import pytest

from drivers import StandIn
from smoke.helpers import array, build, compile_harness, manifest
from support import run, write

SOURCE = """
    extern "C" __global__ void accumulate(const float* x, float* sum) {
      sum[threadIdx.x] += x[threadIdx.x];
    }
"""

DRIVER = """
    import ctypes, sys

    library = ctypes.CDLL(sys.argv[1])
    x, total = (ctypes.c_float * 4)(1, 2, 3, 4), (ctypes.c_float * 4)(10, 10, 10, 10)
    library.cuda_runtime_exec(x, total)
    print(list(total), flush=True)
    library.cuda_runtime_profiling(x, total, *map(int, sys.argv[2:]))
    print(list(total))
"""


def shared_object(*names, flags=()):
    axes = {f"{kind}Idx.{axis}": 1 for kind in ("block", "thread") for axis in "xyz"}
    kernels = {}
    for threads, name in enumerate(reversed(names), 4):
        mapping = {**axes, "threadIdx.x": threads, "kernelName": "accumulate"}
        write(".", {f"{name}.json": json.dumps(mapping)})
        args = {"x": array("const fp32", 4), "sum": array("fp32", 4)}
        kernels[name] = {
            "source": "sum.cu",
            "compiler": "nvrtc",
            "mapping": f"{name}.json",
            "args": args,
        }
    write(".", {"sum.cu": SOURCE, "driver.py": DRIVER})
    out = build(manifest(kernels, targets=["sm_90a"]), "out")
    return compile_harness(out, "-shared", "-fPIC", *flags, output="gen_func.so")


def test_number_and_repeat_count_the_launches_of_the_chosen_kernel():
    library = shared_object("chosen", "other", flags=["-DKILN_AKG_chosen"])
    driver = StandIn(cuda=["9.0"])
    printed = run(sys.executable, "driver.py", library, 10, 3, 0, env=driver.env).stdout
    assert re.search(r"^average latency = \d+\.\d{10}ms$", printed, re.MULTILINE)
    assert [call["block"] for call in driver.calls("launch")] == [[5, 1, 1]] * (1 + 1 + 10 * 3)

    failed = run(sys.executable, "driver.py", library, status=1, env=StandIn(cuda=[]).env)
    assert "no CUDA driver, or it finds no device" in failed.stderr


@pytest.mark.gpu
def test_an_accumulating_kernel_is_applied_once_however_long_it_is_profiled():
    printed = run(sys.executable, "driver.py", shared_object("only"), 10, 3, 20).stdout
    once, latency, twice = printed.splitlines()
    assert (once, twice) == ("[11.0, 12.0, 13.0, 14.0]", "[12.0, 14.0, 16.0, 18.0]")
    assert latency.startswith("average latency = 0.")
