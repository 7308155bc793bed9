"""The peer of bench_onnxruntime.py: compiles and embeds each entry of the table in turn."""

import importlib
import subprocess
import sys
from pathlib import Path

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

sys.path.insert(0, ".")
objects = []
for entry in importlib.import_module("group_norm").get_function_table():
    kernel, options = entry["func"], dict(entry["kwargs"])
    constants = options.pop("constants")
    types = entry["sig"].split(",") + ["constexpr"] * len(constants)
    source = ASTSource(kernel, dict(zip(kernel.arg_names, types, strict=True)), constants)
    compiled = triton.compile(source, target=GPUTarget("cuda", 90, 32), options=options)
    image = Path(f"{entry['name']}.cubin")
    image.write_bytes(compiled.asm["cubin"])
    objects.append(image.with_suffix(".o"))
    subprocess.run(["objcopy", "-I", "binary", "-O", "default", image, objects[-1]], check=True)
subprocess.run(["ar", "rcs", "peer.a", *objects], check=True)
