"""A library with one CPU kernel, which builds in a fraction of a second."""

import os
from pathlib import Path

from support import run, write

FILES = {
    "factor.h": "#define FACTOR 2\n",
    "scale.c": """
        #include "factor.h"
        void scale(const float* x, float* out, int n) {
            for (int i = 0; i < n; i++) out[i] = FACTOR * x[i];
        }
    """,
    "reference.py": "def scale(x, out):\n    out[...] = 2 * x\n",
    "kernels.yaml": """
        name: scale
        targets: [cpu]
        kernels:
          scale:
            source: scale.c
            args:
              x: {type: const fp32*, shape: [n]}
              out: {type: fp32*, shape: [n], role: out}
              n: i32
            reference: reference.py:scale
            tests: [{n: 4}]
    """,
}


def write_project():
    write(".", FILES)


def run_kiln(command, *options, out="out", **run_options):
    return run("kiln", command, "kernels.yaml", "--out", out, *options, **run_options)


def read_tree(directory):
    """What `diff -r` compares: {relative name: bytes, or None for a directory}."""
    tree = {}
    for parent, directories, files in os.walk(directory, followlinks=True):
        for name in directories + files:
            path = Path(parent, name)
            tree[str(path.relative_to(directory))] = path.read_bytes() if name in files else None
    return tree


def run_with_tmpfs(directory, size, *command, **run_options):
    """Runs `command` with an empty file system of `size` bytes mounted on `directory`."""
    Path(directory).mkdir(parents=True, exist_ok=True)
    mount = ["--size", size, "--tmpfs", Path(directory).absolute()]
    return run("bwrap", "--dev-bind", "/", "/", *mount, *command, **run_options)
