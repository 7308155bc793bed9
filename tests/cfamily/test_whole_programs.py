"""Kernels build from a file that is also a program, and from names that are overloaded."""

from pathlib import Path

import pytest

from cfamily.helpers import COMPILERS, compile_here, manifest, project, refusal, sizes
from support import write

OVERLOADS = """
struct Pair { int a, b; };
__global__ void k(float* x, int n) { *x = n; }
__global__ void k(const float* __restrict__ x, double* y) { *y = *x; }
__global__ void k(float* x, Pair pair, short s) { *x = pair.b + s; }
"""


def test_a_training_program_builds_unedited():
    write(".", {"k.cu": (Path(__file__).parent / "kernels/training.cu").read_bytes()})
    step = {"params": "P*", "grads": "const bf16*", "stride": "i64", "rate": "fp32", "tag": "bytes"}
    kernels = {
        "residual": {"args": {"out": "bf16*", "skip": "const bf16*", "N": "u64"}},
        "row_mean": {
            "args": {"mean": "fp32*", "inp": "const bf16*", "B": "i32", "T": "i32", "C": "i32"}
        },
        "step": {"entry": "step<P, false>", "types": {"P": ["fp32"]}, "args": step},
        "fill": {
            "types": {"E": ["fp32", "bf16"]},
            "args": {"out": "E*", "value": "fp32", "N": "u64"},
        },
        "tile": {
            "entry": "static_cast<void (*)(floatX*, x128, size_t)>(fill)",
            "args": {"out": "bf16*", "pattern": "bytes", "N": "u64"},
        },
    }
    shared = {**COMPILERS["nvcc"], "grid": [1], "flags": ["-DENABLE_BF16", "--use_fast_math"]}
    manifest({name: shared | kernel for name, kernel in kernels.items()})
    assert [(variant["entry"], sizes(variant)) for variant in compile_here()] == [
        ("_Z8residualP13__nv_bfloat16PKS_m", [8, 8, 8]),
        ("_Z8row_meanPfPK13__nv_bfloat16iii", [8, 8, 4, 4, 4]),
        (
            "_Z4stepIfLb0EEvPT_PK13__nv_bfloat16lfSt17integral_constantIbXT0_EE",
            [8, 8, 8, 4, 1],
        ),
        ("_Z4fillPffm", [8, 4, 8]),
        ("_Z4fillP13__nv_bfloat16fm", [8, 4, 8]),
        ("_Z4fillP13__nv_bfloat169Packed128IS_Em", [8, 16, 8]),
    ]


@pytest.mark.parametrize("compiler", ["nvcc", "nvrtc", "hip"])
def test_args_choose_among_overloads(compiler):
    project(compiler, OVERLOADS, args={"x": "fp32*", "n": "u32"})
    assert "gives no single function for `k`" in refusal()
    overloads = {
        "_Z1kPfi": {"x": "fp32*", "n": "i32"},
        "_Z1kPKfPd": {"x": "const fp32*", "y": "fp64*"},
        "_Z1kPf4Pairs": {"x": "fp32*", "pair": "bytes", "s": "i16"},
    }
    shared = {**COMPILERS[compiler], "entry": "k", "grid": [1]}
    manifest({f"k{at}": shared | {"args": args} for at, args in enumerate(overloads.values())})
    assert [variant["entry"] for variant in compile_here()] == list(overloads)


def test_args_choose_among_overloads_on_the_cpu():
    project("c++", OVERLOADS, args={"x": "fp32*", "pair": "bytes", "s": "i16"})
    assert sizes(compile_here()[0]) == [8, 8, 2]
