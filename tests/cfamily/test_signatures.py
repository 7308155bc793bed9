"""Parameter types that C converts silently, and declarations that hide their parameters."""

import ctypes

import numpy as np
import pytest

from cfamily.helpers import compile_here, project, refusal, toolchain_with
from cfamily.test_cpu_sources import run_programs
from support import STRICT, list_started_programs, tool_path

TYPES = "#include <stdbool.h>\ntypedef enum { OFF, ON } Mode;\nstruct Pair { float a, b; };\n"


@pytest.fixture(params=["cc", "clang"])
def env(request):
    return toolchain_with(cc=tool_path(request.param))


@pytest.mark.parametrize("language", ["c", "c++"])
@pytest.mark.parametrize(
    ("parameter", "ty", "flags"),
    [
        ("bool", "i32", []),
        ("bool", "u8", []),
        ("bool", "fp32", []),
        ("bool", "fp32*", []),
        ("bool*", "i32*", []),
        ("Mode", "i64", []),
        ("Mode", "fp32", []),
        ("Mode", "bool", ["-fshort-enums"]),
        ("Mode", "i32", ["-fshort-enums"]),
        ("Mode*", "u32*", ["-fshort-enums"]),
        ("Mode*", "fp32*", []),
    ],
)
def test_bools_and_enums_reject_other_types(language, parameter, ty, flags):
    project(language, f"{TYPES}void k({parameter} x) {{}}", args={"x": ty}, flags=flags)
    assert f"argument `x` is {ty}, but parameter 1" in refusal()


@pytest.mark.parametrize("language", ["c", "c++"])
@pytest.mark.parametrize(("flags", "dtype"), [([], "int32"), (["-fshort-enums"], "int8")])
def test_bools_and_enums_arrive_intact(env, language, flags, dtype):
    source = TYPES + "void k(Mode* out, Mode mode, bool on) { out[1] = on ? mode : OFF; }"
    args = {"out": f"{dtype}*", "mode": dtype, "on": "bool"}
    project(language, source, args=args, flags=[*STRICT, "-Wconversion", *flags])
    out = np.full(3, 7, dtype)
    mode = np.ctypeslib.as_ctypes_type(dtype)(1)
    run_programs(compile_here(env=env)[0], [out, mode, ctypes.c_bool(True)])
    assert out.tolist() == [7, 1, 7]


def test_c_widens_scalars_and_takes_bytes_for_any_pointer(env):
    source = "void k(struct Pair* out, long n, double x) { out->a = n, out->b = x; }"
    project("c", TYPES + source, args={"out": "u8*", "n": "i32", "x": "fp32"}, flags=["-w"])
    out = np.zeros(2, np.float32)
    run_programs(compile_here(env=env)[0], [out, ctypes.c_int32(-3), ctypes.c_float(0.5)])
    assert out.tolist() == [-3, 0.5]


@pytest.mark.parametrize(
    ("source", "ty", "flags", "expected"),
    [
        ("void k(char x) {}", "i8", ["-funsigned-char"], "in the source is u8"),
        ("void k(unsigned long x) {}", "i32", [], "in the source is u64"),
        ("void k(float x) {}", "i32", [], "in the source is fp32"),
        ("void k(unsigned short x) {}", "fp16", [], "in the source is u16"),
        ("void k(struct Pair* x) {}", "fp32*", [], "a pointer to another type"),
        ("void k(int x, ...) {}", "i32", [], "has 2 parameters"),
        ("void k(x) double* x; {}", "fp32*", [], "in the source is fp64*"),
        ("void k(x) long x; {}", "i32", [], "has no prototype"),
        ("void k() {}", "i32", [], "has 0 parameters"),
        ("void k();", "i32", [], "has no prototype"),
        ("void other(int x) {}", "i32", [], "has no function `k`"),
        ("int* k;", "i32", [], "has no function `k`"),
    ],
)
def test_c_rejects_without_any_warning(env, source, ty, flags, expected):
    project("c", TYPES + source, args={"x": ty}, flags=["-w", *flags])
    assert expected in refusal(env=env)


def test_a_matching_old_style_definition_builds(env):
    source = "static void k(out, x) float* out; float x; { *out = x; }"
    project("c", source, args={"out": "fp32*", "x": "fp32"})
    out = np.zeros(1, np.float32)
    run_programs(compile_here(env=env)[0], [out, ctypes.c_float(1.5)])
    assert out[0] == 1.5


def test_usual_c_signatures_take_one_compiler_run(env):
    source = "int k(const float* restrict a, void* b, char* c, long long d, _Bool e) { return 0; }"
    args = {"a": "fp32*", "b": "const i32*", "c": "u8*", "d": "i64", "e": "bool"}
    project("c", source, args=args, flags=["-w"])
    arguments = ["kernels.yaml", "--out", "bundle"]
    trace = "\n".join(list_started_programs("compile-kernel", *arguments, env=env))
    assert "unit.o" in trace
    assert "types.o" not in trace


@pytest.mark.parametrize("compiler", ["nvrtc", "hip"])
def test_a_gpu_kernel_takes_no_reference(compiler):
    project(compiler, "__global__ void k(const double& x) {}", args={"x": "fp64"})
    assert "cannot be passed" in refusal()


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("define\tvoid @k(i1 %x) { ret void }", "in the source is bool"),
        ("define void @k( ; ptr %old,\n  float %x) { ret void }", "in the source is fp32"),
        ("define void @k(ptr byval(i64) %x) { ret void }", "cannot be passed"),
        ("define void @f(i1 %x) { ret void }\n@k = alias void (i1), ptr @f", "not an alias"),
    ],
)
def test_llvm_ir_is_never_left_unchecked(source, expected):
    project("c", source, source="k.ll", flags=[])
    assert expected in refusal()
