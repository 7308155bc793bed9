"""A library with a Triton, an nvcc, an NVRTC and a CPU kernel, each with a helper file."""

import os
from pathlib import Path

from support import run, write

FILES = {
    "kernels.yaml": """
        name: mixed
        targets: [sm_80, cpu]
        x-fill: &fill
          entry: fill
          args: {out: {type: i32*, shape: [1], role: out}}
          grid: [1]
        kernels:
          with_triton: {<<: *fill, source: fill.py, constants: {STEP: [1, 2]}}
          with_nvcc: {<<: *fill, source: fill.cu, block: [1]}
          with_nvrtc: {<<: *fill, source: fill.cu, block: [1], compiler: nvrtc}
          with_cc: {<<: *fill, source: fill.c, reference: "reference.py:fill", tests: [{}]}
    """,
    "fill.py": """
        import triton
        import triton.language as tl
        from numbers_used import VALUE

        @triton.jit
        def fill(out, STEP: tl.constexpr):
            tl.store(out, VALUE * STEP)
    """,
    "numbers_used.py": "import triton.language as tl\nVALUE = tl.constexpr(7)\n",
    "value.h": "#define VALUE 7\n",
    "fill.cu": '#include "value.h"\n__global__ void fill(int* out) { *out = VALUE; }\n',
    "fill.c": '#include "value.h"\nvoid fill(int* out) { *out = VALUE; }\n',
    "reference.py": "def fill(out):\n    out[...] = 7\n",
}
CPU_ONLY = ("--kernel", "with_cc")


def lay_out(folder="."):
    write(folder, FILES)
    return Path(folder) / "kernels.yaml"


def build(*options, out="out", **how):
    return run("kiln", "build", "kernels.yaml", "--out", out, *options, **how)


def edit(name, old, new):
    """Keeps the size and the time, as Nix's and Bazel's fixed times can."""
    path = Path(name)
    before = path.stat()
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
