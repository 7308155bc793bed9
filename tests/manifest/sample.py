"""A small manifest whose kernel compiles in a moment."""

import json

from support import run, write

SOURCE = """
    #include <stdint.h>
    void scale(const float* x, float* out, float by, int32_t n) {
      for (int32_t i = 0; i < n; ++i) out[i] = x[i] * by;
    }
"""
MANIFEST = """\
name: demo
targets: [cpu]
kernels:
  scale:
    source: scale.c
    args:
      x: {type: const fp32*, shape: [n]}
      out: {type: fp32*, shape: [n], role: out}
      by: fp32
      n: i32
    constants: {BLOCK: [64]}
    grid: ["min(cdiv(n, BLOCK), 1)"]
    reference: reference.py:scale
    tests:
      - {n: 3, by: 1.0e-5}
"""
FILES = {"scale.c": SOURCE, "reference.py": "def scale(x, out, by):\n    out[...] = x * by\n"}


def edited(old, new):
    assert old in MANIFEST
    return MANIFEST.replace(old, new, 1)


def compile_manifest(text, *options, status=0):
    write(".", {**FILES, "kernels.yaml": text})
    return run("compile-kernel", "kernels.yaml", "--out", "bundle", *options, status=status)


def index_of(text, *options):
    compile_manifest(text, *options)
    with open("bundle/index.json") as file:
        return json.load(file)
