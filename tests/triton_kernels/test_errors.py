"""Each mistake gives one message, at its place."""

import sys
from pathlib import Path

import pytest
import yaml

from support import run, write
from triton_kernels.helpers import (
    HEAD,
    VERSIONS,
    build,
    error,
    manifest,
    source,
    toolchain_with,
    variants,
)

KERNEL = """
    @triton.jit
    def fill(out, count: tl.int64, BLOCK: tl.constexpr):
        tl.store(out + tl.arange(0, BLOCK), count)
    def launch(): pass
    """
GOOD = {"args": {"out": "i32*", "count": "i64"}, "constants": {"BLOCK": 64}}
MISTAKES = [
    ({"args": {"out": "i32*", "cuont": "i64"}}, "did you mean `count`?", "cuont: i64"),
    ({"args": {"out": "i32*"}}, "`fill` needs `count`", "args:"),
    ({"args": {"out": "i32*", "count": "i32"}}, "declares `count` as i64", "count: i32"),
    ({"args": {**GOOD["args"], "BLOCK": "i32"}, "constants": {}}, "`specialize`", "BLOCK: i32"),
    ({"constants": {"BLOK": 64}}, "did you mean `BLOCK`?", "BLOK: 64"),
    ({"constants": {"BLOCK": 64, "num_warps": 4}}, "move it to `options`", "num_warps: 4"),
    ({"options": {"num_wraps": 4}}, "did you mean `num_warps`?", "num_wraps: 4"),
    ({"options": {"num_warps": 3}}, "power of 2", "num_warps: 3"),
    ({"entry": "fil"}, "did you mean `fill`?", "entry: fil"),
    ({"entry": "launch"}, "is no @triton.jit function", "entry: launch"),
    ({"constants": {"BLOCK": 48}}, "power of 2", "tl.arange(0, BLOCK)"),
    ({"targets": ["sm_100"]}, "write sm_100a", "fill:"),
]


@pytest.mark.parametrize(("change", "message", "line"), MISTAKES)
def test_a_manifest_that_disagrees_with_the_source(change, message, line):
    write(".", {"k.py": source(HEAD, KERNEL)})
    manifest(**{**GOOD, **change})
    printed = error()
    assert message in printed and line in printed and "Traceback" not in printed
    assert not Path("bundle").exists()


@pytest.mark.parametrize("version", VERSIONS)
def test_an_error_in_a_helper_points_into_the_helper(version):
    helper = "\n@triton.jit\ndef value(x):\n    return x + nothing\n"
    kernel = "from helper import value\n@triton.jit\ndef fill(out):\n    tl.store(out, value(1))"
    write(".", {"k.py": source(HEAD, kernel), "helper.py": HEAD + helper})
    manifest()
    printed = error(*toolchain_with(version))
    assert "nothing is not defined" in printed and "--> helper.py:6:16" in printed


@pytest.mark.parametrize("version", VERSIONS)
def test_a_store_through_a_const_pointer(version):
    kernel = """
        @triton.jit
        def put(to, value):
            tl.atomic_add(to, value)
        @triton.jit
        def fill(x, n, out, IN_PLACE: tl.constexpr):
            i = tl.arange(0, 64)
            source, target = x + i, (x if IN_PLACE else out) + i
            for _ in range(n):
                put(target, tl.load(source))
                source, target = source + 64, target + 64
        """
    write(".", {"k.py": source(HEAD, kernel)})
    args = {"x": "const i32*", "n": "i32", "out": "i32*"}
    manifest(args=args, constants={"IN_PLACE": False})
    build(*toolchain_with(version))
    manifest(args=args, constants={"IN_PLACE": True})
    assert "the kernel writes to `x`, which is const" in error(*toolchain_with(version))


def test_a_syntax_error():
    write(".", {"k.py": HEAD + "def fill(:\n"})
    manifest()
    assert "--> k.py:3:" in error()


def test_an_error_from_ptxas():
    body = 'tl.inline_asm_elementwise("bogus $0;", "=r", [], tl.int32, False, 1)'
    write(".", {"k.py": f"{HEAD}@triton.jit\ndef fill(out):\n    tl.store(out, {body})"})
    manifest()
    printed = error()
    assert "bogus" in printed and len(printed.splitlines()) < 25


def test_a_worker_that_dies():
    kernel = "import os\nVALUE = os.kill(os.getpid(), 9)\n@triton.jit\ndef fill(out):\n    VALUE"
    write(".", {"k.py": HEAD + kernel})
    manifest()
    assert "Triton was killed; if memory ran out, lower --jobs" in error()


def test_the_help_for_an_autotuned_kernel_can_be_pasted():
    kernel = """
        SIZES = [64, 128]
        @triton.autotune([triton.Config({"BLOCK": b}, num_warps=2) for b in SIZES], key=["n"])
        @triton.heuristics({"EVEN": lambda args: args["n"] % args["BLOCK"] == 0})
        @triton.jit
        def fill(out, n, BLOCK: tl.constexpr, EVEN: tl.constexpr):
            tl.store(out + tl.arange(0, BLOCK), EVEN)
        """
    write(".", {"k.py": source(HEAD, kernel)})
    args = {"out": "i32*", "n": "i32"}
    manifest(args=args)
    printed = error()
    assert "needs `BLOCK`, `EVEN`" in printed
    pasted = yaml.safe_load(printed.partition("here the manifest does:\n")[2])
    manifest(args={**args, **pasted["args"]}, configs=pasted["configs"])
    build()
    assert [variant["constants"]["BLOCK"] for variant in variants()] == [64, 64, 128, 128]


@pytest.mark.parametrize("version", [None, "3.2.0", "3.10.0"])
def test_a_python_without_a_supported_triton(version):
    run(sys.executable, "-m", "venv", "--without-pip", "env")
    if version:
        (packages,) = Path("env").glob("lib/*/site-packages")
        write(packages, {"triton/__init__.py": f"__version__ = '{version}'"})
    write(".", {"k.py": "", "t.yaml": "python: env/bin/python"})
    manifest()
    expected = "works with 3.3 to 3.9" if version else "has no Triton"
    assert expected in error("--toolchain", "t.yaml")
