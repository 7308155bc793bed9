"""A bundle that is written opens again, however near the limits its expressions are."""

from pathlib import Path

import pytest

from manifest.sample import compile_manifest, edited
from support import run

GRID = '    grid: ["min(cdiv(n, BLOCK), 1)"]'


def total(operators):
    return "+".join(["n"] * (operators + 1))


def joined_condition(size):
    optional = edited("const fp32*, shape: [n]", "const fp32*, shape: [n], specialize: [null, any]")
    return optional.replace(GRID, f"    when: {total(size)}")


def many_operands(size):
    return edited(GRID, f'    grid: ["min({", ".join(["n"] * size)})"]')


def negated_constant(size):
    return edited(GRID, f'    requires: ["{"not " * size}-BLOCK"]')


@pytest.mark.parametrize(
    ("manifest", "most"), [(joined_condition, 254), (many_operands, 65), (negated_constant, 62)]
)
def test_an_expression_that_grows_past_the_limit_is_refused(manifest, most):
    message = compile_manifest(manifest(most + 1), status=1).stderr
    assert "kernels.yaml:" in message
    assert "256 operators, nested 64 deep" in message
    assert not Path("bundle").exists()
    compile_manifest(manifest(most))
    run("kiln", "verify", "bundle")


def test_contiguous_strides_count_too():
    Path("k.c").write_text("void k(float* a, float* b, " + "long, " * 7 + "int n) {}")
    args = f"{{x: {{type: fp32*, shape: [n, {total(200)}, {total(200)}]}}, n: i32}}"
    kernel = f"{{source: k.c, abi: memref, args: {args}}}"
    done = compile_manifest(f"name: a\ntargets: [cpu]\nkernels:\n  k: {kernel}\n", status=1)
    assert "256 operators" in done.stderr
