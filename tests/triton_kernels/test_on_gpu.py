"""Kernels whose parameters Triton rearranges give right results on a device."""

import pytest

from support import run, write
from triton_kernels.helpers import HEAD, source

KERNELS = """
    @triton.jit
    def through_host_tile(x, out, add):
        at = [tl.program_id(0) * 32, 0]
        out.store(at, (x.load(at) + add).to(tl.bfloat16))

    @triton.jit
    def through_device_tile(x, out, add, rows):
        at = [tl.program_id(0) * 32, 0]
        v = tl.make_tensor_descriptor(x, [rows, 64], [64, 1], [32, 64]).load(at) + add
        tl.make_tensor_descriptor(out, [rows, 64], [64, 1], [32, 64]).store(at, v.to(tl.bfloat16))

    @triton.jit
    def with_defaults(x, out, add, rows, bias, half=0.5, two=2):
        i = tl.program_id(0) * 2048 + tl.arange(0, 2048)
        v = tl.load(x + i, mask=i < rows * 64) + add * half * two
        if bias is not None:
            v += tl.load(bias) * 0
        tl.store(out + i, v, mask=i < rows * 64)
    """
MANIFEST = """
    name: k
    targets: [sm_90a]
    kernels:
      through_host_tile: &common
        source: k.py
        args:
          x: {type: const bf16*, shape: [rows, 64], descriptor: [32, 64]}
          out: {type: bf16*, shape: [rows, 64], descriptor: [32, 64], role: out}
          add: i32
        host_args: {rows: i32}
        grid: ["cdiv(rows, 32)"]
        reference: reference.py:add
        tests: [{rows: 1000, add: 3}]
      through_device_tile:
        <<: *common
        args: &pointers
          x: {type: const bf16*, shape: [rows, 64]}
          out: {type: bf16*, shape: [rows, 64], role: out}
          add: i32
          rows: i32
        host_args: {}
      with_defaults:
        <<: *common
        args:
          <<: *pointers
          bias: {type: const fp32*, shape: [1], specialize: [null, any]}
        host_args: {}
        options: {num_ctas: [1, 2]}
        tests: [{rows: 1000, add: 3}, {rows: 77, add: -2, bias: null}]
    """


@pytest.mark.gpu
def test_descriptors_scratch_defaults_and_clusters():
    reference = "def add(x, out, add):\n    out[...] = x + add\n"
    write(".", {"k.py": source(HEAD, KERNELS), "k.yaml": MANIFEST, "reference.py": reference})
    run("kiln", "test", "k.yaml", "--out", "out", "--no-device", "fail")
