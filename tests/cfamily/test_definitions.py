"""How types, constants and specialized values reach the source."""

import pytest

from cfamily.helpers import COMPILERS, compile_here, manifest, project, refusal
from support import write


def images(variants):
    return {variant["image"]["sha256"] for variant in variants}


@pytest.mark.parametrize("compiler", ["nvcc", "nvrtc", "hip", "c++"])
def test_template_arguments_share_one_image(compiler):
    project(
        compiler,
        "template <typename T, int N, bool On> __global__ void k(T* x, int n) { x[N] = x[On]; }",
        entry="k<T, n, ON>",
        types={"T": ["fp32", "fp16", "bf16"]},
        args={"x": "T*", "n": {"type": "i32", "specialize": [3, -4]}},
        constants={"ON": [True, False]},
    )
    variants = compile_here()
    assert len({variant["entry"] for variant in variants}) == 12
    assert len(images(variants)) == 1


@pytest.mark.parametrize("compiler", COMPILERS)
def test_other_names_are_defined(compiler):
    template = (
        "" if compiler == "c" else "template <typename T> __device__ T same(T v) { return v; }"
    )
    source = f"""
        #ifndef T
        #error T is undefined
        #endif
        #if BLOCK != 2 || !ON || OFF || LOW + 1 != 0 || rows != 5 || defined(n)
        #error a wrong value
        #endif
        {template}
        __global__ void k(T* x, int n) {{ EMPTY *x = EPSILON * sizeof(TEXT) + (U)1; x = NONE; }}
        """
    constants = {"BLOCK": 2, "ON": True, "OFF": False, "LOW": -1, "EPSILON": 1e-5, "NONE": None}
    project(
        compiler,
        source,
        types={"T": ["fp64"]},
        args={"x": "T*", "n": {"type": "i32", "specialize": [7]}},
        host_args={"rows": {"type": "i32", "specialize": [5]}},
        constants={**constants, "EMPTY": "", "ODD": "a,b:c", "TEXT": '"a, b"', "U": "tl.int16"},
    )
    assert len(compile_here()) == 1


def test_each_macro_value_gives_its_own_code():
    project("nvrtc", "__global__ void k(float* x) { *x = N; }", constants={"N": [1, 2, 3]})
    assert len(images(compile_here())) == 3


@pytest.mark.parametrize("compiler", ["nvrtc", "c"])
def test_a_source_cannot_quietly_override_a_constant(compiler):
    source = "#undef BLOCK\n#define BLOCK 256\n__global__ void k(float* x) {}"
    project(compiler, source, constants={"BLOCK": 128})
    assert "the source redefines BLOCK" in refusal()


def test_a_macro_that_breaks_a_template_is_pointed_out():
    project("c++", "template <int N> int f();\nvoid k(float* x) {}", constants={"N": 1})
    assert "the manifest makes `N` a macro" in refusal()


def test_a_kernel_may_share_its_name_with_a_specialized_argument():
    project("c", "void k(int k) {}", args={"k": {"type": "i32", "specialize": [1, "any"]}})
    assert len(compile_here()) == 2


def test_a_whole_cuda_program_builds_unedited():
    source = """
        #include <cooperative_groups.h>
        #include <cooperative_groups/reduce.h>
        #include <stdio.h>
        #include <vector>
        namespace cg = cooperative_groups;
        template <typename T> __global__ void k(T* x, size_t n) {
          auto warp = cg::tiled_partition<32>(cg::this_thread_block());
          x[0] = cg::reduce(warp, x[n], cg::plus<T>{});
        }
        int main() { std::vector<float> x(9); k<<<1, 32>>>(x.data(), 9); puts("done"); }"""
    project("nvcc", source, entry="k<T>", types={"T": "fp64"}, args={"x": "T*", "n": "u64"})
    assert compile_here()[0]["entry"] == "_Z1kIdEvPT_m"


@pytest.mark.parametrize("text", ["1\n#include <x>", "1 /* open", "1 \\"])
def test_text_cannot_swallow_the_source(text):
    project("c", "void k(float* x) {}", constants={"CODE": text})
    assert "`CODE`" in refusal()


def test_an_argument_in_the_entry_must_be_specialized():
    args = {"x": "fp32*", "n": {"type": "i32", "specialize": [4, "any"]}}
    project("c++", "template <int N> void k(float* x, int n) {}", entry="k<n>", args=args)
    assert "`n` has no value at build time" in refusal()


def test_plain_kernels_of_one_file_share_an_image():
    kernel = {**COMPILERS["nvrtc"], "args": {"x": "fp32*"}, "grid": [1]}
    manifest({"a": kernel, "b": kernel})
    write(".", {"k.cu": "static __global__ void a(float*) {}\nstatic __global__ void b(float*) {}"})
    assert len(images(compile_here())) == 1


@pytest.mark.parametrize("compiler", COMPILERS)
def test_includes_and_flags_reach_the_compiler(compiler):
    write(".", {"my headers/é.h": "#define ONE 1\n", "more/two.h": "#define TWO 2\n"})
    source = (
        "#include <é.h>\n#include <two.h>\n__global__ void k(float* x) { *x = ONE + TWO + SUM; }"
    )
    flags = [*COMPILERS[compiler].get("flags", []), "-DSUM=3", "-I", "more"]
    project(compiler, source, includes=["my headers"], flags=flags)
    assert len(compile_here()) == 1


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_source_as_windows_saves_it(compiler):
    source = b"\xef\xbb\xbf// caf\xe9\r\n__global__ void k(float* x) { *x = 1; } // no newline"
    name = "my kernels/ké" + COMPILERS[compiler]["source"][1:]
    project(compiler, source, source=name, line_info=True)
    assert len(compile_here()) == 1


def test_nvrtc_explains_what_it_cannot_read():
    project("nvrtc", "#include <stdio.h>\n__global__ void k(float* x) {}")
    assert "compiler: nvcc" in refusal()
    write(".", {"a.h": b"\xef\xbb\xbf#define A 1\n", "b.h": "#define B __TIME__\n"})
    project("nvrtc", '#include "a.h"\n__global__ void k(float* x) {}')
    assert "byte-order mark" in refusal()
    project("nvrtc", '#include "b.h"\n__global__ void k(float* x) {}')
    assert "b.h uses __TIME__" in refusal()


def test_nvcc_is_given_no_path_that_its_shell_would_expand():
    project("nvcc", "__global__ void k(float* x) {}", source="$HOME.cu")
    assert "nvcc cannot take the path $HOME.cu" in refusal()


def test_the_build_machines_processor_is_no_input():
    project("c", "void k(float* x) {}", flags=["-march=native"])
    assert "depend on the machine" in refusal()
