"""Trims a Python library folder to what compiling kernels needs, and byte-compiles it.

Actions cannot write bytecode, and importing Triton without it takes several times as long. This
bytecode holds neither a time nor this folder's path, so it is the same in every workspace.
"""

import compileall
import shutil
import sys
from pathlib import Path
from py_compile import PycInvalidationMode

UNUSED = [
    "**/__pycache__",
    "config-3.*",
    "distutils",
    "ensurepip",
    "idlelib",
    "lib2to3",
    "pydoc_data",
    "test",
    "tkinter",
    "turtledemo",
    "site-packages/numpy/**/tests",
    "site-packages/triton/backends/*/include",
    "site-packages/triton/backends/nvidia/lib/cupti*",
]

library = Path(sys.argv[1])
for pattern in UNUSED:
    for folder in list(library.glob(pattern)):
        shutil.rmtree(folder)
compiled = compileall.compile_dir(
    library, ddir="", quiet=1, invalidation_mode=PycInvalidationMode.UNCHECKED_HASH
)
sys.exit(not compiled)
