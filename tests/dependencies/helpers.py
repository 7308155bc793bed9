"""Compares cached builds with uncached ones."""

import time
from pathlib import Path

from support import contents, run, tool_path, write

MANIFEST = """
    name: demo
    targets: [cpu]
    kernels:
      scale:
        source: scale.c
        args:
          x: {type: const fp32*, shape: [n]}
          out: {type: fp32*, shape: [n], role: out}
          n: i32
        reference: REFERENCE:scale
        tests: [{n: 100}]
"""
SOURCE = """
    #include "factor.h"
    void scale(const float* x, float* out, int n) {
      for (int i = 0; i < n; i++) out[i] = FACTOR * x[i];
    }
"""
REFERENCE = "def scale(x, out):\n    out[...] = 2 * x\n"


def write_cpu_project(directory=".", reference_path="reference.py", reference=REFERENCE):
    files = {"scale.c": SOURCE, "factor.h": "#define FACTOR 2\n", reference_path: reference}
    write(directory, {"kernels.yaml": MANIFEST.replace("REFERENCE", reference_path), **files})


def write_compiler_wrapper(script):
    """Writes a `cc` that runs `script`, in which $CC is the real one. Returns the environment."""
    write(".", {"cc": script.replace("$CC", str(tool_path("cc")))})
    Path("cc").chmod(0o755)
    write(".", {"toolchain.yaml": f"cc: cc\npython: {tool_path('python')}\n"})
    return {"KILN_TOOLCHAIN": Path("toolchain.yaml").absolute()}


def wait_for_file_clock():
    """File clocks tick coarsely, so nothing that has only just been saved is cached."""
    time.sleep(0.03)


def build_and_compare(directory=".", **options):
    """Asserts that a cached build equals an uncached one, and returns its images."""
    wait_for_file_clock()
    command = ["kiln", "build", f"{directory}/kernels.yaml", "--out"]
    run(*command, "cached", "--cache", "cache", **options)
    run(*command, "uncached", "--no-cache", **options)
    assert contents("cached") == contents("uncached")
    return contents("cached/bundle/images")
