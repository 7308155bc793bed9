"""Every kind of argument reaches the kernel and the reference alike."""

import struct

import numpy as np
import pytest

from drivers import StandIn
from smoke.helpers import array, build, compile_harness, manifest, results, run_both_front_ends
from support import run, write

SIZES = {"bool": 1, "fp8e4nv": 1, "fp8e5": 1, "fp16": 2, "bf16": 2, "fp32": 4, "fp64": 8}
SIZES |= {f"{sign}{bits}": bits // 8 for sign in "iu" for bits in (8, 16, 32, 64)}

SOURCE = """
    #include <stdbool.h>
    #include <stdint.h>
    #include <string.h>

    #ifdef SIZE
    void reverse(const void* x, void* out, int n) {
      for (int i = 0; i < n; i++)
        memcpy((char*)out + i * SIZE, (const char*)x + (n - 1 - i + SLIP) % n * SIZE, SIZE);
    }
    #endif

    void gather(const float* x, const int* at, const float* bias, float* out, int n, int step) {
      for (int i = 0; i < n; i++) out[i] = x[at[i] * step] + (bias ? bias[i] : 0);
    }

    void scalars(double* out, bool flag, int64_t low, uint64_t high, float small, double wide) {
      out[0] = flag, out[1] = low % 1000, out[2] = high % 1000, out[3] = small, out[4] = wide;
    }

    void row_sums(const int* x, int* sums, int rows, int cols) {
      for (int at = 0; at < rows * cols; at++) sums[at % rows] += x[at];
    }

    void lower(float* out, int n) {
      for (int row = 0; row < n; row++)
        for (int col = 0; col <= row; col++) out[row * n + col] = row;
    }
"""

STRUCT_SOURCE = """
    struct affine { float scale; int shift; };
    void transform(float* x, affine by, int n) {
      for (int i = 0; i < n; i++) x[i] = x[i] * by.scale + by.shift;
    }
"""

REFERENCES = """
    import math
    import numpy as np
    from helpers import reversed_copy

    def reverse(x, out, T):
        assert x.dtype == ("f8" if "f" in T else "?" if T == "bool" else f"{T[0]}{int(T[1:]) // 8}")
        assert len(np.unique(x)) > (1 if T == "bool" else 20)
        out[...] = reversed_copy(x)

    def indices(at, n):
        at[...] = np.random.default_rng().permutation(n)

    def gather(x, at, bias, out):
        out[...] = x[at] + (0 if bias is None else bias)

    def fill_struct(by):
        if not by.any():
            by[...] = np.array([(0.5, 7)], "f4, i4").view("u1")

    def transform(x, by):
        scale, shift = by.view("f4, i4")[0]
        x[...] = x * scale + shift

    def scalars(out, flag, low, high, small, wide):
        out[...] = flag, -(-low % 1000), high % 1000, small, wide

    def row_sums(x, sums):
        sums += x.sum(1)

    def lower(out, n):
        for row in range(n):
            out[row, : row + 1] = row
"""


def kernel(name, args, tests, **keys):
    named = {"source": "kernels.c", "entry": name, "reference": f"reference.py:{name}"}
    return {**named, "args": args, "grid": [1], "tests": tests, **keys}


def reversers(slip):
    args = {"x": array("const T", "n"), "out": array("T", "n", role="out"), "n": "i32"}
    return {
        f"reverse{size}": kernel(
            "reverse",
            args,
            [{"n": 300}],
            types={"T": [name for name in SIZES if SIZES[name] == size]},
            constants={"SIZE": size, "SLIP": slip},
        )
        for size in (1, 2, 4, 8)
    }


@pytest.fixture(autouse=True)
def sources(in_a_fresh_folder):
    helpers = "def reversed_copy(x): return x[::-1]"
    write(".", {"kernels.c": SOURCE, "struct.cpp": STRUCT_SOURCE})
    write(".", {"reference.py": REFERENCES, "helpers.py": helpers})


def test_every_element_type_passes_when_right_and_fails_when_wrong():
    out = build(manifest(reversers(slip=[0, 1])), "out")
    cases = run_both_front_ends(out)
    assert len(cases) == len(SIZES)
    assert all("SLIP=1" in failure and "SLIP=0" not in failure for failure in cases.values())


def test_pointers_structs_scalars_and_layouts():
    gather = {
        "x": array("const fp32", "n", strides=["step"]),
        "at": array("const i32", "n"),
        "bias": {"type": "const fp32*"},
        "out": array("fp32", "n", role="out"),
        "n": "i32",
        "step": "i32",
    }
    scalars = {"flag": "bool", "low": "i64", "high": "u64", "small": "fp32", "wide": "fp64"}
    limits = {"flag": True, "low": -(2**63), "high": 2**64 - 1, "small": 0.1, "wide": -np.inf}
    transposed = array("const i32", "rows", "cols", strides=[1, "rows"])
    sums = array("i32", "rows", role="zeroed")
    kernels = {
        "gather": kernel(
            "gather",
            gather,
            [
                {"n": 50, "step": 3, "bias": [50]},
                {"n": 50, "step": -2, "bias": None},
                {"n": 9, "step": 0, "bias": None},
                {"n": 0, "step": 1, "bias": None},
            ],
            inputs="reference.py:indices",
        ),
        "transform": kernel(
            "transform",
            {"x": array("fp32", "n"), "by": "bytes", "n": "i32"},
            [{"n": 5, "by": struct.pack("fi", -3.0, 2).hex()}, {"n": 1_100_000}],
            inputs="reference.py:fill_struct",
            source="struct.cpp",
        ),
        "scalars": kernel(
            "scalars",
            {"out": array("fp64", 5, role="out"), **scalars},
            [limits],
            tolerance={"rtol": 0},
        ),
        "row_sums": kernel(
            "row_sums",
            {"x": transposed, "sums": sums, "rows": "i32", "cols": "i32"},
            [{"rows": 3, "cols": 5}] * 2,
        ),
        "lower": kernel(
            "lower", {"out": array("fp32", "n", "n", role="out"), "n": "i32"}, [{"n": 4}]
        ),
    }
    out = build(manifest(kernels), "out")
    done = run("smoke-run", out, "--junit", "report.xml")
    assert list(results("report.xml").values()) == [""] * 10
    assert (done.stdout, done.stderr) == ("", "")
    harness = compile_harness(out, "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
    assert "10 passed, 0 failed" in run(harness).stdout


def test_narrow_float_scalars_are_rounded_alike_for_the_kernel_and_the_reference():
    ptx = """
        .version 8.0
        .target sm_80
        .address_size 64
        .visible .entry take(.param .b16 h, .param .b16 b, .param .b8 e4, .param .b8 e5) { ret; }
    """
    reference = """
        def take(h, b, e4, e5, row):
            assert (h, b, e4, e5) == [
                (0.0999755859375, 0.10009765625, 0.1015625, 0.09375),
                (-2048, -256, -16, -8),
                (float("inf"), 70144, 448, 57344),
            ][row]
    """
    write(".", {"take.ptx": ptx, "rounded.py": reference})
    types = {"h": "fp16", "b": "bf16", "e4": "fp8e4nv", "e5": "fp8e5"}
    # Inexact values, ties, and values past the largest.
    rows = [[0.1] * 4, [-2049, -257, -17, -9], [70000.0] * 4]
    bits = [
        (0x2E66, 0x3DCD, 0x1D, 0x2E),
        (0xE800, 0xC380, 0xD8, 0xC8),
        (0x7C00, 0x4789, 0x7E, 0x7B),
    ]
    tests = [dict(zip(types, values, strict=True), row=row) for row, values in enumerate(rows)]
    keys = {"source": "take.ptx", "reference": "rounded.py:take", "host_args": {"row": "i32"}}
    take = kernel("take", types, tests, block=[1], **keys)
    out = build(manifest({"take": take}, targets=["sm_80"]), "out")
    for command, launches in [(["smoke-run", out], 2), ([compile_harness(out)], 1)]:
        driver = StandIn(cuda=["8.0"])
        run(*command, env=driver.env)
        sent = [struct.unpack("<HHBB", b"".join(call["params"])) for call in driver.calls("launch")]
        assert sent == [row for row in bits for _ in range(launches)]


def test_a_recording_gives_inputs_and_expected_values():
    x, at = np.arange(6, dtype="f4"), np.array([5, 0, 3], "i4")
    before = {"in.x": x, "in.at": at, "in.out": np.full(3, np.nan, "f4")}
    recordings = {
        "right": {**before, "out.out": x[at]},
        "wrong": {**before, "out.out": x[at] + [0, 1, 0]},
        "indices_only": {"in.at": at},
    }
    for name, arrays in recordings.items():
        raw = {
            key: data.astype(before.get(key, x).dtype).view("u1") for key, data in arrays.items()
        }
        np.savez_compressed(name, **raw)
    args = {"x": "const fp32*", "at": "const i32*", "bias": "const fp32*", "out": "fp32*"}
    values = {"bias": None, "n": 3, "step": 1}
    tests = [{**values, "recorded": f"{name}.npz"} for name in recordings]
    tests[2] |= {"x": [6], "out": [3]}
    gather = kernel("gather", {**args, "n": "i32", "step": "i32"}, tests, reference=None)
    done = run(
        "kiln", "test", manifest({"gather": gather}), "--out", "out", "--junit", "r.xml", status=1
    )
    right, wrong, indices_only = results("r.xml").values()
    assert (right, indices_only) == ("", "")
    assert "out[1] is 0.0, expected 1.0" in wrong
    assert "no expected values" in done.stdout

    write(".", {"right.npz": b"PK damaged"})
    failed = run("kiln", "test", "kernels.yaml", "--out", "out", status=1)
    assert "right.npz is no recording" in failed.stderr
