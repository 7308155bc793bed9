"""What `gen-op` writes, and what it refuses."""

import re
import sys

import pytest

from ops.helpers import FRAMEWORKS_PYTHON, KERNELS, NEWER_PYTHON, build, toolchain_with
from support import ROOT, STRICT, contents, run, write

COMPILED = ["--library", "out/lib/libzoo.a", "--header", "out/include/zoo.h"]


def one_kernel(arguments, name="kernel"):
    write(".", {"k.c": "void k(float* out) {}"})
    kernel = f"{{source: k.c, entry: k, args: {{out: {arguments}}}, grid: [1]}}"
    names = name.split()
    kernels = ", ".join(f"{name}: {kernel}" for name in names)
    write(".", {"k.yaml": f"name: lib\ntargets: [cpu]\nkernels: {{{kernels}}}\n"})
    run("compile-kernel", "k.yaml", "--out", "bundle")


def test_gen_op_and_kiln_build_give_the_same_bytes_in_any_folder():
    build(KERNELS / "zoo.yaml", "out", ["torch", "python"])
    for framework in ("torch", "python"):
        run("gen-op", "out/bundle", "-f", framework, *COMPILED, "--out", f"déjà vu/{framework}")
    assert contents("déjà vu") == contents("out/ops")


def test_source_replaces_an_earlier_package_and_no_other_file(tmp_path):
    build(KERNELS / "zoo.yaml", "out", [])
    run("gen-op", "out/bundle", "-f", "python", *COMPILED, "--out", "ops")
    write("ops", {"zoo_python/notes.txt": "mine"})
    run("gen-op", "out/bundle", "-f", "python", "--out", "ops")
    # Without --library the binary stays, since users compile their own at that path.
    expected = ["__init__.abi3.so", "glue.c", "kiln-ops.h", "notes.txt", "ops.c"]
    assert list(contents("ops/zoo_python")) == expected
    write("ops", {"zoo_jax/__init__.py": "mine"})
    assert (
        "__init__.py" in run("gen-op", "out/bundle", "-f", "jax", "--out", "ops", status=1).stderr
    )
    assert contents("ops/zoo_jax") == {"__init__.py": b"mine"}


def test_the_source_compiles_without_warnings():
    build(KERNELS / "zoo.yaml", "out", [])
    prefix = FRAMEWORKS_PYTHON.parent.parent
    packages = prefix / "lib/python3.12/site-packages"
    for framework, glue, include in [
        ("python", "glue.c", prefix / "include/python3.12"),
        ("torch", "glue.cc", prefix / "include"),
        ("jax", "glue.cc", packages / "jaxlib/include"),
        ("tensorflow", "glue.cc", packages / "tensorflow/include"),
    ]:
        run("gen-op", "out/bundle", "-f", framework, "--out", ".")
        flags = [*STRICT, "-fsyntax-only", "-Iout/include", "-isystem", include]
        run("cc", *flags, "-std=c11", f"zoo_{framework}/ops.c")
        run("cc", *flags, f"zoo_{framework}/{glue}")


@pytest.mark.parametrize("python", [FRAMEWORKS_PYTHON, NEWER_PYTHON], ids=["oldest", "newer"])
def test_the_pytorch_declarations_match_its_own_stable_headers(python):
    one_kernel("fp32*")
    run("gen-op", "bundle", "-f", "torch", "--out", ".")
    source = """
        #define TORCH_TARGET_VERSION 0x020a000000000000
        #define USE_CUDA
        #include <torch/csrc/stable/c/shim.h>
        #include "lib_torch/glue.cc"
        #define SAME(f, ...) static_assert(std::is_same_v<decltype(&::f), decltype(abi.f)>);
        KILN_TORCH_FUNCTIONS(SAME)
        KILN_TORCH_GPU_FUNCTIONS(SAME)
        static_assert(kAbiVersion == TORCH_TARGET_VERSION);
    """
    write(".", {"same.cc": source})
    run(
        "cc", "-std=c++20", "-fsyntax-only", "-isystem", python.parent.parent / "include", "same.cc"
    )


def test_a_missing_framework_names_the_python_and_the_remedy(tmp_path):
    toolchain = toolchain_with(tmp_path, frameworks=NEWER_PYTHON)
    flags = ["--out", "out", "--op", "jax", "--toolchain", toolchain]
    message = run("kiln", "build", KERNELS / "zoo.yaml", *flags, status=1).stderr
    assert re.search(r"need JAX, which \S*ops-newer\S* lacks.*`frameworks`", message, re.S)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("argument", "kernels", "framework", "message"),
    [
        ("{type: fp32*, shape: [sm_count]}", "k", "torch", "`out` of `k` depends on `sm_count`"),
        ("fp32*", "a_b aB", "tensorflow", "`a_b` and `aB` would both be the TensorFlow op LibAB"),
    ],
)
def test_kernels_that_cannot_be_operators(tmp_path, argument, kernels, framework, message):
    one_kernel(argument, kernels)
    assert message in run("gen-op", "bundle", "-f", framework, "--out", "ops", status=1).stderr
    assert not (tmp_path / "ops").exists()


@pytest.mark.parametrize(
    ("when", "parameters"),
    [
        ("x != null or n == 0", "x, unused"),
        ("x != null or unused == 0", "x, n, unused, *, device=None"),
    ],
)
def test_a_pointer_that_may_be_null_only_when_empty_is_required(when, parameters):
    manifest = f"""
        name: lib
        targets: [cpu]
        kernels:
          k:
            source: k.c
            args: {{x: {{type: const fp32*, shape: [n]}}, n: i32, unused: i32}}
            when: {when}
    """
    write(".", {"k.yaml": manifest, "k.c": "void k(const float* x, int n, int unused) {}"})
    run("compile-kernel", "k.yaml", "--out", "bundle")
    run("gen-op", "bundle", "-f", "torch", "--out", ".")
    assert f"def k({parameters}):".encode() in contents("lib_torch")["__init__.py"]


def test_a_compressed_library():
    (packages,) = build(
        ROOT / "examples/ops/kernels.yaml", "out", ["python"], "--compress", "--target", "cpu"
    )
    done = run(sys.executable, ROOT / "examples/ops/with_python.py", env={"PYTHONPATH": packages})
    assert done.stdout == "[[1.0, 2.0, -3.0, 4.0]]\n"
