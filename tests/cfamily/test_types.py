"""The manifest's arguments are checked against the source's parameters."""

import pytest

from cfamily.helpers import COMPILERS, compile_here, project, refusal, sizes, toolchain_with
from support import tool_path

SOURCE = "__global__ void k(const short* x, float scale, int n) {}"
RIGHT = {"x": "const i16*", "scale": "fp32", "n": "i32"}
WRONG = {
    "int for float": ({**RIGHT, "scale": "i32"}, "`scale` is i32"),
    "other element": ({**RIGHT, "x": "fp32*"}, "`x` is fp32*"),
    "too wide": ({**RIGHT, "n": "i64"}, "`n` is i64"),
    "pointer for int": ({**RIGHT, "n": "i32*"}, "`n` is i32*"),
    "one too many": ({**RIGHT, "extra": "i32"}, "`extra`"),
    "one missing": ({"x": "const i16*", "scale": "fp32"}, "after `scale`"),
}


@pytest.mark.parametrize(
    ("compiler", "fault"),
    [(compiler, fault) for compiler in ["nvrtc", "c++", "c"] for fault in WRONG]
    + [("nvcc", "int for float"), ("nvcc", "one missing"), ("hip", "int for float")],
)
def test_a_wrong_argument_is_named(compiler, fault):
    args, naming = WRONG[fault]
    project(compiler, SOURCE, args=args)
    message = refusal()
    assert naming in message
    assert "kernels.yaml:" in message
    assert "kiln_" not in message


@pytest.mark.parametrize("compiler", ["nvcc", "nvrtc"])
def test_a_float_array_is_no_half_array(compiler):
    project(compiler, "#include <cuda_fp16.h>\n__global__ void k(__half* __restrict__ x) {}")
    assert "argument `x` is fp32*, but parameter 1 in the source is fp16*" in refusal()


@pytest.mark.parametrize("compiler", ["nvcc", "nvrtc", "hip", "c++"])
def test_parameters_as_people_write_them_fit(compiler):
    source = """
        enum class Mode : unsigned char { a };
        struct Options { double rate; int steps; };
        struct Four { float x, y, z, w; };
        namespace ops {
        __global__ void k(const volatile float* const __restrict__ a, void* b, Four* c, char* d,
                          const long long e, Mode f, bool g, Options h, unsigned short* i) {}
        }"""
    types = ["fp32*", "i32*", "const fp32*", "u8*", "i64", "u8", "bool", "bytes", "bf16*"]
    project(compiler, source, entry="ops::k", args=dict(zip("abcdefghi", types, strict=True)))
    [variant] = compile_here()
    assert sizes(variant) == [8, 8, 8, 8, 8, 1, 1, 16, 8]


@pytest.mark.parametrize("spelling", ["long", "long long"])
def test_c_has_several_spellings_for_some_types(spelling):
    source = f"void k(const {spelling}* x, long* n, char* a, unsigned short* b, struct S* c);"
    args = {"x": "const i64*", "n": "i64*", "a": "i8*", "b": "bf16*", "c": "u8*"}
    project("c", "struct S;\n" + source.replace(";", "{}"), args=args)
    assert sizes(compile_here()[0]) == [8] * 5


@pytest.mark.parametrize("fault", WRONG)
def test_clang_names_a_wrong_argument_of_a_c_kernel_too(fault):
    args, naming = WRONG[fault]
    project("c", SOURCE, args=args)
    assert naming in refusal(env=toolchain_with(cc=tool_path("clang")))


@pytest.mark.parametrize("language", ["c", "c++"])
def test_fp8_on_the_cpu_is_no_integer(language):
    project(language, "void k(T* x) { *x = *x * 2; }", types={"T": "fp8e5"}, args={"x": "T*"})
    assert "kiln_fp8e5" in refusal()


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_missing_entry_is_shown_in_the_manifest(compiler):
    project(compiler, "__global__ void other(float* x) {}", entry="absent")
    message = refusal()
    assert "`absent`" in message
    assert "entry: absent" in message


def test_a_template_needs_its_arguments():
    project("nvrtc", "template <int N> __global__ void k(float* x) {}")
    assert "with all template arguments" in refusal()


@pytest.mark.parametrize("compiler", ["nvcc", "nvrtc"])
def test_a_device_function_is_no_kernel(compiler):
    project(compiler, "__device__ void k(float* x) {}")
    assert "__global__" in refusal()


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_compile_error_gives_the_users_line_and_no_noise(compiler):
    project(compiler, "\n__global__ void k(float* x) {\n  x[0] = nowhere;\n}")
    message = refusal()
    source = COMPILERS[compiler]["source"]
    assert f"{source}(3)" in message or f"{source}:3:" in message
    assert "nowhere" in message
    assert "search" not in message
    assert "/proc/self" not in message
