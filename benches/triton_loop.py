"""The peer of bench_triton.py: `triton.compile` on each variant in a JSON file, one by one."""

import importlib
import json
import sys

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

sys.path.insert(0, ".")
layers = importlib.import_module("layers")
with open(sys.argv[1]) as file:
    for variant in json.load(file):
        kernel = getattr(layers, variant["kernel"])
        signature = {name: variant["types"].get(name, "constexpr") for name in kernel.arg_names}
        aligned = [kernel.arg_names.index(name) for name in variant["aligned"]]
        attributes = {(index,): [["tt.divisibility", 16]] for index in aligned}
        source = ASTSource(kernel, signature, variant["constants"], attributes)
        triton.compile(source, target=GPUTarget("cuda", 90, 32), options=variant["options"])
