"""Descriptors, symbols, options and limits of GPU kernels."""

import pytest

from cfamily.helpers import compile_here, image, project, refusal, sizes, toolchain_with
from support import INSTALLED, run, tool_path

EMPTY = "__global__ void k(float* x) {}"
TILED = """
struct alignas(64) Map { char bytes[128]; };
__global__ void k(const __grid_constant__ Map x, int n) {}
"""


def tiled(block, **keys):
    x = {"type": "const fp16*", "shape": ["n", 64], "descriptor": block}
    project("nvrtc", TILED, args={"x": x, "n": "i32"}, constants={"ROWS": 16}, **keys)


def test_a_descriptor_is_a_tensor_map():
    tiled(["ROWS * 2", 8])
    [variant] = compile_here()
    assert sizes(variant) == [128, 4]
    tensor_map = {"arg": "x", "data_type": 6, "swizzle": 0, "block": [32, 8]}
    assert variant["params"][0]["source"] == {"tensor_map": tensor_map}


@pytest.mark.parametrize(
    ("block", "target", "cause"),
    [([512, 8], "sm_90", "1 to 256"), ([8, 4], "sm_90", "16 bytes"), ([8, 8], "sm_80", "sm_90")],
)
def test_a_descriptor_that_cannot_work_is_refused(block, target, cause):
    tiled(block, targets=[target])
    assert cause in refusal()


def with_symbol(compiler, declaration, count):
    weights = {"type": "const fp32*", "shape": [count], "symbol": "table"}
    source = f"{declaration}\n__global__ void k(float* x) {{ *x = table[threadIdx.x]; }}"
    project(compiler, source, host_args={"weights": weights})


@pytest.mark.parametrize("compiler", ["nvcc", "nvrtc", "hip"])
def test_a_symbol_keeps_its_name(compiler):
    with_symbol(compiler, "__constant__ float table[8];", 8)
    assert " table\n" in run("readelf", "-sW", image(compile_here()[0])).stdout


@pytest.mark.parametrize(
    ("declaration", "cause"),
    [
        ("__constant__ float table[7];", "`weights` has 32 bytes, and `table` holds 28"),
        ("namespace a { __constant__ float table[8]; } using a::table;", "outside any namespace"),
        ("__constant__ float tables[8];\n#define table tables", "did you mean `tables`?"),
    ],
)
def test_a_symbol_that_cannot_take_the_array_is_refused(declaration, cause):
    with_symbol("nvrtc", declaration, 8)
    assert cause in refusal()


def test_options_become_launch_attributes():
    options = {"num_ctas": 2, "launch_cooperative_grid": True, "launch_pdl": True}
    project("nvrtc", EMPTY, options=options)
    launch = {"cluster": [2, 1, 1], "cooperative": True, "dependent": True}
    assert compile_here()[0]["launch"] == launch
    project("nvrtc", EMPTY, options={"launch_pdl": True}, targets=["sm_80"])
    assert "launch" not in compile_here()[0]


@pytest.mark.parametrize(
    ("source", "keys", "cause"),
    [
        (EMPTY, {"options": {"num_cta": 2}}, "did you mean `num_ctas`?"),
        (EMPTY, {"options": {"num_ctas": 2}, "targets": ["sm_80"]}, "needs sm_90"),
        (EMPTY, {"block": [64, 32]}, "at most 1024"),
        (EMPTY, {"flags": ["--no-such-flag"]}, "--no-such-flag"),
        (EMPTY, {"targets": ["sm_999"]}, "gpu-architecture"),
        ("__global__ void __launch_bounds__(16) k(float* x) {}", {}, "at most 16"),
        (
            "__global__ void __cluster_dims__(4) k(float* x) {}",
            {"options": {"num_ctas": 2}},
            "__cluster_dims__",
        ),
    ],
)
def test_a_launch_that_cannot_work_is_refused(source, keys, cause):
    project("nvrtc", source, **keys)
    assert cause in refusal()


@pytest.mark.parametrize("compiler", ["nvcc", "nvrtc", "hip"])
def test_resources_are_recorded(compiler):
    source = """__global__ void k(float* x) {
        __shared__ float tile[33]; tile[threadIdx.x] = *x; __syncthreads(); *x = tile[7]; }"""
    project(compiler, source)
    resources = compile_here()[0]["resources"]
    assert resources["static_shared"] == 132
    assert resources["registers"] > 0


@pytest.mark.parametrize("compiler", ["nvcc", "nvrtc"])
def test_machine_code_is_what_nvcc_alone_gives(compiler):
    source = """template <int N> __global__ void k(const float* __restrict__ x, float* y) {
        y[threadIdx.x] = x[threadIdx.x * N] / x[0]; }
        template __global__ void k<2>(const float*, float*);"""
    args = {"x": "const fp32*", "y": "fp32*"}
    project(compiler, source, entry="k<2>", args=args, flags=["--use_fast_math"])
    [variant] = compile_here()
    run(tool_path("cuda") / "bin/nvcc", "-cubin", "-arch=sm_90a", "--use_fast_math", "k.cu")
    code = [
        run("readelf", "-x", f".text.{variant['entry']}", cubin).stdout
        for cubin in [image(variant), "k.cubin"]
    ]
    assert "0x000" in code[0]
    assert code[0] == code[1]


@pytest.mark.parametrize("compiler", ["nvcc", "nvrtc"])
def test_device_debugging_can_be_asked_for(compiler):
    project(compiler, EMPTY, flags=["-G"])
    assert ".debug_info" in run("readelf", "-SW", image(compile_here()[0])).stdout


def test_a_processor_needs_device_libraries_that_know_it():
    project("hip", "__global__ void k(float* x) { *x = expf(*x); }", targets=["gfx942"])
    [variant] = compile_here(env=toolchain_with(rocm=INSTALLED / "hip"))
    assert b"amdgcn-amd-amdhsa--gfx942" in image(variant).read_bytes()
    assert "no device libraries for gfx942" in refusal(env=toolchain_with(rocm="."))
