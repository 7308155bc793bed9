"""A compiled-in argument computes what the run-time argument would."""

import re
from pathlib import Path

import pytest

from support import run, tool_path, write
from triton_kernels.helpers import (
    HEAD,
    RIGHT,
    VERSIONS,
    WRONG,
    build,
    error,
    holds,
    manifest,
    source,
    toolchain_with,
    variants,
)

# Each term is 0 in the declared type's arithmetic, and not in that of a Python int.
ARITHMETIC = """
    @triton.jit
    def halve(value):
        return value // 2

    @triton.jit
    def fill(out, wide, unsigned, huge, narrow, negative, computed, flag,
             annotated: tl.int64, BLOCK: tl.constexpr):
        one = tl.full([], 1, tl.int32)
        tl.static_assert(BLOCK == 64)
        tl.static_assert(flag.dtype == tl.int1)
        errors = (one * wide * 65536 * 65536 >> 32) - 1
        errors |= ((unsigned - 2) >> 31) - 1
        errors |= (((huge - 2) >> 63) - 1).to(tl.int64)
        errors |= narrow + narrow + 56
        errors |= halve(negative) + 3
        errors |= (one * computed * 65536 * 65536 >> 32) - 2
        errors |= (one * annotated * 65536 * 65536 >> 32) - 3
        tl.store(out, tl.where(errors == 0, RIGHT, WRONG))
    """
SPECIALIZED = {
    "wide": ("i64", 1),
    "unsigned": ("u32", 1),
    "huge": ("u64", 1),
    "narrow": ("i8", 100),
    "negative": ("i32", -7),
    "flag": ("bool", True),
    "BLOCK": ("i64", 64),
}


def write_arithmetic_kernel(general_values=(), **keys):
    args = {
        name: {
            "type": type_name,
            "specialize": [value, *(general_values if name != "BLOCK" else [])],
        }
        for name, (type_name, value) in SPECIALIZED.items()
    }
    args["computed"] = {"type": "i64", "value": "wide + 1", "specialize": [2]}
    write(".", {"k.py": source(HEAD, ARITHMETIC)})
    output = {"type": "i32*", "shape": [1], "role": "out"}
    manifest(args={"out": output, **args}, constants={"annotated": 3}, **keys)


def disassemble(variant):
    (tool,) = tool_path("python").parent.parent.glob("lib/*/*/triton/backends/nvidia/bin/nvdisasm")
    (image,) = Path("bundle/images").glob(variant["image"]["sha256"][:8] + "*")
    return run(tool, image).stdout


@pytest.mark.parametrize("version", VERSIONS)
def test_specialized_arguments_keep_their_declared_arithmetic(version):
    write_arithmetic_kernel()
    build(*toolchain_with(version))
    assert holds(RIGHT) and not holds(WRONG)


@pytest.mark.gpu
def test_specialized_and_general_variants_agree_on_a_device():
    write(".", {"reference.py": f"def fill(out):\n    out[...] = {RIGHT}\n"})
    test = {name: value for name, (_, value) in SPECIALIZED.items()}
    when = " and ".join(
        f"({name} == {int(value)}) == (wide == 1)"
        for name, value in test.items()
        if name != "BLOCK"
    )
    write_arithmetic_kernel(["any"], reference="reference.py:fill", tests=[test], when=when)
    run("kiln", "test", "k.yaml", "--out", "out", "--no-device", "fail")


@pytest.mark.parametrize("version", VERSIONS)
def test_a_stride_of_one_still_gives_vector_loads(version):
    kernel = """
        @triton.jit
        def fill(out, x, stride):
            offsets = tl.program_id(0) * 1024 + tl.arange(0, 1024)
            tl.store(out + offsets, tl.load(x + offsets * stride))
        """
    write(".", {"k.py": source(HEAD, kernel)})
    args = {"out": "i32*", "x": "const i32*", "stride": {"type": "S", "specialize": [1, "any"]}}
    manifest(args=args, types={"S": ["i32", "i64"]}, aligned=["out", "x"], fallback=False)
    build(*toolchain_with(version))
    is_vectorized = [bool(re.search(r"LDG\S*\.128", disassemble(one))) for one in variants()]
    assert is_vectorized == [True, False] * 2


@pytest.mark.parametrize("version", VERSIONS)
def test_only_the_uses_that_require_a_constexpr_get_one(version):
    kernel = """
        @triton.jit
        def fill(out, size, bias, has_bias):
            tl.static_assert(size == 64 and size.to(tl.int8).dtype == tl.int8)
            high = tl.full([], 1 << 26, tl.int32) * size >> 32
            value = tl.where(high == 1, RIGHT, WRONG)
            if has_bias:
                value += tl.load(bias)
            tl.store(out + tl.arange(0, size), value)
        """
    write(".", {"k.py": source(HEAD, kernel)})
    size, has_bias = {"type": "i64", "specialize": [64]}, {"type": "bool", "specialize": [False]}
    manifest(args={"out": "i32*", "size": size, "has_bias": has_bias}, constants={"bias": None})
    build(*toolchain_with(version))
    assert holds(RIGHT)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_use_that_would_ignore_the_value_of_a_tensor_gets_a_constexpr(version):
    kernel = """
        @triton.jit
        def fill(out, flag, mode):
            values = tl.arange(0, 4)
            rank = len(tl.sum(values, 0, keep_dims=flag).shape)
            rank += len(tl.reduce(values, 0, add, keep_dims=mode > 1).shape)
            tl.store(out, tl.where(rank == 0, RIGHT if flag is False else WRONG, WRONG))

        @triton.jit
        def add(left, right):
            return left + right
        """
    write(".", {"k.py": source(HEAD, kernel)})
    flag, mode = {"type": "bool", "specialize": [False]}, {"type": "i32", "specialize": [1]}
    manifest(args={"out": "i32*", "flag": flag, "mode": mode})
    build(*toolchain_with(version))
    assert holds(RIGHT)


@pytest.mark.parametrize("version", ["pinned", "3.9.0"])
def test_a_constant_keeps_its_annotated_float_type(version):
    kernel = """
        @triton.jit
        def fill(out, double: tl.float64, half: tl.float16):
            is_exact = (double - tl.full([], 1.0, tl.float32) > 0) & (half + 1 == half)
            tl.store(out, tl.where(is_exact, RIGHT, WRONG))
        """
    write(".", {"k.py": source(HEAD, kernel)})
    manifest(constants={"double": 1 + 2**-40, "half": 2048})
    build(*toolchain_with(version))
    assert holds(RIGHT) and not holds(WRONG)


def test_a_constant_must_fit_its_annotation():
    write(".", {"k.py": source(HEAD, "@triton.jit\ndef fill(out, n: tl.int8): ...")})
    manifest(constants={"n": 128})
    assert "declares `n` as i8, which cannot hold 128" in error()
