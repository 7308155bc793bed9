"""The operators of CPU kernels, in the real frameworks."""

import pytest

from drivers import StandIn
from ops.helpers import (
    FRAMEWORKS_PYTHON,
    NEWER_PYTHON,
    build,
    build_test_packages,
    check,
    toolchain_with,
)
from support import ROOT, run, write

EXAMPLE = ROOT / "examples/ops"
each_framework = pytest.mark.parametrize("framework", ["python", "torch", "jax", "tensorflow"])


@pytest.fixture
def packages(tmp_path):
    options = ["--toolchain", toolchain_with(tmp_path, frameworks=FRAMEWORKS_PYTHON)]
    return lambda manifest, framework: build(manifest, "out", [framework], *options)


@each_framework
def test_operators(tmp_path, framework):
    toolchain = toolchain_with(tmp_path, frameworks=FRAMEWORKS_PYTHON)
    packages = build_test_packages(framework, "--toolchain", toolchain)
    check(FRAMEWORKS_PYTHON, f"{framework}_*.py", packages)


@pytest.mark.parametrize("framework", ["python", "torch"])
def test_the_same_binary_serves_newer_releases(framework):
    check(NEWER_PYTHON, f"{framework}_*.py", build_test_packages(framework))


@each_framework
def test_the_example(packages, framework):
    (folder,) = packages(EXAMPLE / "kernels.yaml", framework)
    done = run(FRAMEWORKS_PYTHON, EXAMPLE / f"with_{framework}.py", env={"PYTHONPATH": folder})
    assert done.stdout == "[[1.0, 2.0, -3.0, 4.0]]\n"


def test_tensorflow_s_gpu_kernel_keeps_scalars_on_the_host(packages):
    program = """if True:
        import norms_tensorflow
        from tensorflow.python.framework.kernels import get_registered_kernels_for_op
        for kernel in get_registered_kernels_for_op("NormsRmsNorm").kernel:
            print(kernel.device_type, *kernel.host_memory_arg)
    """
    (folder,) = packages(EXAMPLE / "kernels.yaml", "tensorflow")
    done = run(FRAMEWORKS_PYTHON, "-c", program, env={"PYTHONPATH": folder})
    assert sorted(done.stdout.splitlines()) == ["CPU in_eps", "GPU in_eps"]


def test_python_takes_bfloat16_and_pytorch_tensors():
    manifest = """
        name: narrow
        targets: [cpu]
        kernels:
          first: {source: k.c, args: {x: const bf16*, bits: u16*}, grid: [1]}
    """
    source = "void first(const void* x, unsigned short* bits) { *bits = *(unsigned short*)x; }"
    write(".", {"k.yaml": manifest, "k.c": source})
    program = """if True:
        import ml_dtypes, narrow_python, numpy, torch
        bits = numpy.zeros(1, "u2")
        for x in numpy.array([1.5], ml_dtypes.bfloat16), torch.tensor([-1.5]).bfloat16():
            narrow_python.first(x, bits)
            print(hex(bits[0]))
        try:
            narrow_python.first(torch._efficientzerotensor(1, dtype=torch.bfloat16), bits)
        except ValueError as error:
            print(error)
    """
    (folder,) = build("k.yaml", "out", ["python"])
    done = run(FRAMEWORKS_PYTHON, "-c", program, env={"PYTHONPATH": folder})
    assert done.stdout == "0x3fc0\n0xbfc0\nnarrow.first: `x` has no memory behind it\n"


def test_python_refuses_a_tensor_whose_negation_is_pending():
    manifest = """
        name: lazy
        targets: [cpu]
        kernels:
          copy: {source: k.c, args: {x: const fp32*, out: fp32*}, grid: [1]}
    """
    write(".", {"k.yaml": manifest, "k.c": "void copy(const float* x, float* out) { *out = *x; }"})
    program = """if True:
        import lazy_python, torch
        conjugate, out = torch.tensor([1 + 2j]).conj(), torch.zeros(1)
        negated = conjugate.imag
        for pair in (negated, out), (out, negated), (conjugate, out), (negated.resolve_neg(), out):
            try:
                lazy_python.copy(*pair)
                print(out.item())
            except (TypeError, ValueError) as error:
                print(error)
    """
    (folder,) = build("k.yaml", "out", ["python"])
    done = run(FRAMEWORKS_PYTHON, "-c", program, env={"PYTHONPATH": folder})
    read, written, conjugate, resolved = done.stdout.splitlines()
    assert read == "lazy.copy: `x` is a negated view; pass its `resolve_neg()`"
    assert written.startswith("lazy.copy: `out` is a negated view")
    assert conjugate.startswith("lazy.copy: `x` ")
    assert resolved == "-2.0"


def test_an_fp8_scalar_is_a_number_rounded_to_its_type():
    manifest = """
        name: tiny
        targets: [sm_80]
        kernels:
          take: {source: k.ptx, args: {e4: fp8e4nv, e5: fp8e5}, block: [1], grid: [1]}
    """
    ptx = """
        .version 8.0
        .target sm_80
        .address_size 64
        .visible .entry take(.param .b8 e4, .param .b8 e5) { ret; }
    """
    write(".", {"k.yaml": manifest, "k.ptx": ptx})
    program = """if True:
        import ctypes, numpy as np, tiny_python
        from ml_dtypes import float8_e4m3fn as e4, float8_e5m2 as e5
        ctypes.CDLL("libcuda.so.1").cuInit(0)

        def values(kind, count):
            exact = np.arange(count, dtype="u1").view(kind).astype("f8")
            ties = (exact[1:] + exact[:-1]) / 2
            return np.resize([*exact, *ties, *-ties * 1.001, *ties * 0.999], 505)

        for a, b in [(2, 2), *zip(values(e4, 0x7F), values(e5, 0x7C))]:
            tiny_python.take(a, b)
            print(e4(a).tobytes().hex() + e5(b).tobytes().hex())
        tiny_python.take(-1e9, 1e9)
        tiny_python.take(np.nan, -np.inf)
    """
    (folder,) = build("k.yaml", "out", ["python"])
    driver = StandIn(cuda=["8.0"])
    done = run(FRAMEWORKS_PYTHON, "-c", program, env={**driver.env, "PYTHONPATH": folder})
    sent = [b"".join(launch["params"]).hex() for launch in driver.calls("launch")]
    assert sent == [*done.stdout.split(), "fe7b", "7ffc"]
