"""How long a PyTorch operator takes to compile, and what a call of the Python module costs."""

import ctypes
import importlib
import sys
import timeit

import numpy as np

from measure import duration, row, side_by_side, speedup
from support import INSTALLED, ROOT, run, tool_path, write

EMPTY = {
    "empty.c": "void nothing(const float* x, const float* y, float* out, float alpha, int n) {}",
    "empty.yaml": """
        name: empty
        targets: [cpu]
        kernels:
          nothing:
            source: empty.c
            args:
              x: {type: const fp32*, shape: [n]}
              y: {type: const fp32*, shape: [n]}
              out: {type: fp32*, shape: [n], role: out}
              alpha: fp32
              n: i32
            grid: [1]
    """,
}


class Queue(ctypes.Structure):
    _fields_ = (("backend", ctypes.c_int32), ("rest", ctypes.c_char * 28))


def compiling():
    run("kiln", "build", ROOT / "examples/ops/kernels.yaml", "--out", "norms", "--target", "cpu")
    library, include = "norms/lib/libnorms.a", INSTALLED / "ops/include"
    ours = [
        "norms/bundle",
        "-f",
        "torch",
        "--library",
        library,
        "--header",
        "norms/include/norms.h",
    ]
    folders = ["norms/include", include, include / "torch/csrc/api/include", include / "python3.12"]
    theirs = ["-O2", "-std=c++17", "-fPIC", "-shared", *(f"-I{folder}" for folder in folders)]
    theirs += [ROOT / "benches/ops/extension.cpp", library, "-o", "extension.so"]
    (ours,) = side_by_side(lambda: run("gen-op", *ours, "--out", "package"), rounds=3)
    (theirs,) = side_by_side(lambda: run(tool_path("cc"), *theirs), rounds=1)
    speedup("compile a PyTorch op", ours, "the same op on `torch/extension.h`", theirs, "8x")


def calling(folder):
    write(folder, EMPTY)
    run("kiln", "build", "empty.yaml", "--out", "empty", "--op", "python")
    sys.path.append(str(folder / "empty/ops/python"))
    nothing = importlib.import_module("empty_python").nothing
    raw = ctypes.CDLL(folder / "empty/lib/libempty.so").empty_nothing
    raw.argtypes = [
        Queue,
        *[np.ctypeslib.ndpointer(np.float32, 1)] * 3,
        ctypes.c_float,
        ctypes.c_int,
    ]
    cpu, (x, y, out) = Queue(3), np.ones((3, 8), np.float32)
    assert raw(cpu, x, y, out, 2.0, 8) == 0
    ours, theirs = (
        min(timeit.repeat(call, number=2000, repeat=25)) / 2000
        for call in (lambda: nothing(x, y, out, 2.0), lambda: raw(cpu, x, y, out, 2.0, len(x)))
    )
    work, result = "call an empty kernel on three NumPy arrays", f"{theirs / ours:.1f}x as fast"
    row(work, duration(ours), "ctypes", duration(theirs), result, "under 1 µs")


def main(folder):
    compiling()
    calling(folder)
