"""A keyword such as `num_warps` is an option, even where it is a parameter too."""

import json
from pathlib import Path

from record.helpers import kernels_in, record
from support import run

PROGRAM = """
import torch, triton, triton.language as tl

@triton.jit
def given(x, num_warps: tl.constexpr):
    tl.store(x, num_warps)

@triton.autotune([triton.Config({}, num_warps=n) for n in (2, 8)], key=[])
@triton.jit
def tuned(x, num_warps: tl.constexpr):
    tl.store(x, num_warps)

@triton.jit
def positional(x, num_warps: tl.constexpr):
    tl.store(x, num_warps)

x = torch.zeros(4)
for n in (2, 8):
    given[(1,)](x, num_warps=n)
tuned[(1,)](x)
positional[(1,)](x, 8)
"""


def test_a_parameter_that_is_also_an_option():
    Path("program.py").write_text(PROGRAM)
    record("program.py")
    kernels = kernels_in()
    assert "options" not in kernels["positional"]
    assert kernels["given"]["configs"] == [
        {"options": {"num_warps": n}, "when": f"num_warps == {n}"} for n in (2, 8)
    ]
    pairs = [(config["constants"], config["options"]) for config in kernels["tuned"]["configs"]]
    warps = {(constants["num_warps"], options["num_warps"]) for constants, options in pairs}
    assert warps == {(2, 2), (8, 8)}
    run("compile-kernel", "kernels.yaml", "--kernel", "given", "--out", "bundle")
    (function,) = json.loads(Path("bundle/index.json").read_text())["functions"]
    assert {int(variant["block"][0]) for variant in function["variants"]} == {64, 256}
