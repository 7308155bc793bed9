"""CPU kernels in every language and calling convention."""

import ctypes
import shutil
from pathlib import Path

import numpy as np
import pytest

from cfamily.helpers import compile_here, image, manifest, project, refusal, toolchain_with
from support import BIN, ROOT, STRICT, run, tool_path, write

EXAMPLE = ROOT / "examples/cpu-abi"


def run_programs(variant, values, grid=(1, 1, 1), span=None):
    """Calls an image's entry as the runtime does. `values` are arrays or ctypes values."""
    held = [ctypes.c_void_p(v.ctypes.data) if isinstance(v, np.ndarray) else v for v in values]
    params = (ctypes.c_void_p * len(held))(*map(ctypes.addressof, held))
    begin, end = span or (0, np.prod(grid))
    entry = ctypes.CDLL(str(image(variant).absolute()))[variant["entry"]]
    entry(params, (ctypes.c_uint32 * 3)(*grid), ctypes.c_uint64(begin), ctypes.c_uint64(end))


def example_kernel(name):
    shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True)
    return compile_here("--kernel", name)[0]


@pytest.mark.parametrize("cc", ["cc", "clang"])
def test_the_example_gives_right_results(cc):
    env = toolchain_with(cc=tool_path(cc))
    run("kiln", "test", EXAMPLE / "kernels.yaml", "--out", "out", "--no-device", "fail", env=env)


NOTE = "out[(z * 3 + y) * 2 + x] = 100 * (100 * gx + 10 * gy + gz) + 16 * x + 4 * y + z;"
IDS, GRID = "int x, int y, int z", "int gx, int gy, int gz"
MEMREF = "void* {0}a, int* {0}, long {0}o, long {0}n, long {0}s"
CONVENTIONS = {
    "plain": """void k(int* out) {
        const int x = kiln_program_id(0), y = kiln_program_id(1), z = kiln_program_id(2);
        const int gx = kiln_num_programs(0), gy = kiln_num_programs(1);
        const int gz = kiln_num_programs(2);""",
    "triton-cpu": f"void k(int* out, {IDS}, {GRID}) {{",
    "triton-shared": f"void k(long rank, int** ref, {GRID}, {IDS}) {{ int* out = ref[1] + rank;",
    "triton-ascend": "void k({}, {}, {}, {}, {}) {{ out += outo * outs;".format(
        *map(MEMREF.format, ["lock", "work", "out"]), GRID, IDS
    ),
}


@pytest.mark.parametrize("language", ["c", "c++"])
@pytest.mark.parametrize("abi", CONVENTIONS)
def test_an_entry_runs_just_its_programs_with_x_fastest(abi, language):
    source = f"#include <kiln_cpu.h>\n{CONVENTIONS[abi]} {NOTE} }}"
    project(language, source, abi=abi, args={"out": "i32*"})
    [variant] = compile_here()
    out = np.full(24, -1, np.int32)
    run_programs(variant, [out] * len(variant["params"]), grid=(2, 3, 4), span=(7, 23))
    z, y, x = np.unravel_index(np.arange(7, 23), (4, 3, 2))
    assert out.tolist() == [-1] * 7 + (23400 + 16 * x + 4 * y + z).tolist() + [-1]


def test_structs_and_narrow_floats_arrive_intact():
    source = """
        #include <kiln_cpu.h>
        #include <vector>
        struct alignas(32) Options { char shift; double scale; };
        void k(float* out, const Options& by, kiln_fp16 a, kiln_bf16 b, bool c, long long d) {
          std::vector<float> values{float(by.shift * by.scale), float(a), b, float(c), float(d),
                                    kiln_bf16(1.00390625f), kiln_bf16(1.01171875f)};
          for (float value : values) *out++ = value;
        }"""
    args = {"out": "fp32*", "by": "bytes", "a": "fp16", "b": "bf16", "c": "bool", "d": "i64"}
    project("c++", source, args=args, flags=[*STRICT, "-pedantic", "-std=c++11"])
    [variant] = compile_here()
    assert variant["params"][1]["size"] == 32
    by = (ctypes.c_char * 32)(*(b"\3" + bytes(14) + b"\x40"))
    halves = [ctypes.c_uint16(0x3E00), ctypes.c_uint16(0x3FC0)]
    out = np.zeros(7, np.float32)
    run_programs(variant, [out, by, *halves, ctypes.c_bool(True), ctypes.c_int64(1 << 40)])
    assert out.tolist() == [6, 1.5, 1.5, 1, 1 << 40, 1, 1.015625]


def test_an_image_is_small_and_exports_only_its_entries():
    source = """
        #include <math.h>
        float getpid(void) { return 7; }
        void k(float* x) { *x = getpid() + sinf(*x); }"""
    project("c", source, flags=[*STRICT, "-pedantic", "-std=c99", "-fvisibility=default", "-O0"])
    [variant] = compile_here()
    x = np.zeros(1, np.float32)
    run_programs(variant, [x])
    assert x[0] == 7
    assert run("nm", "-Dj", "--defined-only", image(variant)).stdout == "kiln_entry_0\n"
    assert variant["image"]["size"] < 8192
    assert "RWE" not in run("readelf", "-lW", image(variant)).stdout


def test_the_kernels_of_one_file_share_a_compiler_call_but_no_image():
    names = ["first", "second", "third"]
    kernel = {"source": "k.c", "targets": ["cpu"], "args": {"x": "u8*"}}
    manifest(dict.fromkeys(names, kernel))
    body = 'void {0}(char* x) {{ *x = "<{0}>"[*x]; }}\n'
    write(".", {"k.c": "".join(map(body.format, names))})
    command = [BIN / "compile-kernel", "kernels.yaml", "--out", "traced"]
    assert run("strace", "-fe", "trace=execve", *command).stderr.count('/cc1", [') == 1
    for name, variant in zip(names, compile_here(), strict=True):
        code = image(variant).read_bytes()
        assert [other for other in names if f"<{other}>".encode() in code] == [name]
        x = np.ones(1, np.int8)
        run_programs(variant, [x])
        assert chr(x[0]) == name[0]


def test_fast_math_stays_inside_the_kernel():
    project("c", "void k(float* x) {}", flags=["-ffast-math"])
    assert "ldmxcsr" not in run("objdump", "-d", image(compile_here()[0])).stdout


def test_assembly_with_a_capital_s_is_preprocessed():
    write(".", {"store.h": "#define VALUE 7\n"})
    source = '#include "store.h"\n.globl k\nk: movl $(VALUE), (%rdi)\nret\n'
    project("c", source, source="k.S", args={"x": "i32*"})
    x = np.zeros(1, np.int32)
    run_programs(compile_here("--depfile", "deps")[0], [x])
    assert x[0] == 7
    assert "store.h" in Path("deps").read_text()


def test_what_lowered_code_allocates_is_freed_after_each_program():
    class Usage(ctypes.Structure):
        _fields_ = [("figures", ctypes.c_size_t * 10)]

    libc = ctypes.CDLL(None)
    libc.mallinfo2.restype = Usage
    variant = example_kernel("softmax")
    x, out = np.zeros(4, np.float32), np.zeros(4, np.float32)
    values = [out, out, x, x, ctypes.c_int32(0), ctypes.c_int32(0), ctypes.c_int32(4)]
    before = libc.mallinfo2().figures[7]
    run_programs(variant, values, grid=(5000, 1, 1))
    assert out.tolist() == [0.25] * 4
    assert libc.mallinfo2().figures[7] - before < 1 << 20


def test_memref_copy_follows_strides_and_frees_may_come_in_any_order():
    source = """
        #include <stdlib.h>
        struct Ranked { void *allocated, *aligned; long offset, sizes[2], strides[2]; };
        struct Unranked { long rank; struct Ranked* descriptor; };
        void memrefCopy(long, struct Unranked*, struct Unranked*);
        void k(short* x, short* out, int id, int id_y, int id_z, int gx, int gy, int gz) {
          void *first = malloc(9), *aligned = aligned_alloc(256, 256), *other = calloc(1, 1);
          struct Ranked from = {0, x, 1, {2, 3}, {4, 1}}, to = {0, out, 0, {2, 3}, {1, 2}};
          memrefCopy(2, &(struct Unranked){2, &from}, &(struct Unranked){2, &to});
          out[6] = (long)aligned % 256;
          free(first), free(other), free(0);
        }"""
    write(".", {"lowered.c": source})
    assembly = run("cc", "-S", "-fPIC", "-fno-builtin", "lowered.c", "-o", "-").stdout
    args = {"x": "i16*", "out": "i16*"}
    project("c", "\ufeff" + assembly, source="k.s", abi="triton-cpu", args=args, flags=[])
    out = np.full(7, -1, np.int16)
    run_programs(compile_here()[0], [np.arange(8, dtype=np.int16), out], grid=(3, 1, 1))
    assert out.tolist() == [1, 5, 2, 6, 3, 7, 0]


@pytest.mark.parametrize(
    ("kernel", "old", "new", "cause"),
    [
        ("scale", "factor: fp32", "factor: i32", "argument `factor` is i32, but parameter 3"),
        ("scale", "abi: triton-cpu", "abi: triton-shared", "has 9 parameters, and would be passed"),
        ("softmax", "entry: sm", "entry: soft", "has no function `soft`"),
        ("fill", "k: i32", "k: i32\n      half: fp16", "pass it as fp32"),
        ("transpose", "abi: memref", "abi: plain", "none after `out`"),
    ],
)
def test_a_wrong_convention_is_refused(kernel, old, new, cause):
    shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True)
    path = Path("kernels.yaml")
    lines = path.read_text().replace(old, new).splitlines()
    path.write_text("\n".join(x for x in lines if "tests:" not in x and "- {" not in x))
    assert cause in refusal("--kernel", kernel)


def test_an_undefined_symbol_fails_the_build_and_not_the_launch():
    project("c", "void absent(void);\nvoid k(float* x) { absent(); }")
    message = refusal()
    assert "absent" in message
    assert "-lsleef" in message


def test_a_cross_compiler_makes_images_that_run_on_its_machine():
    cross = shutil.which("aarch64-linux-gnu-gcc")
    shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True)
    kernels = ["--kernel", "scale,transpose"]
    run("kiln", "build", "kernels.yaml", "--out", "out", *kernels, env=toolchain_with(cc=cross))
    program = r"""
        #include <stdio.h>
        #include "cpu_abi.h"
        int main(void) {
          float x[6] = {1, 2, 3, 4, 5, 6}, y[6], z[6];
          if (cpu_abi_scale(kiln_cpu(), x, y, 2, 2, 3)) return 1;
          if (cpu_abi_transpose(kiln_cpu(), y, z, 2, 3, 3)) return 2;
          for (int i = 0; i < 6; ++i) printf("%g ", z[i]);
        }"""
    write(".", {"main.c": program})
    run(cross, "main.c", "-Iout/include", "out/lib/libcpu_abi.a", "-ldl", "-lpthread")
    assert run("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "a.out").stdout == "2 8 4 10 6 12 "
    assert all(path.stat().st_size < 8192 for path in Path("out/bundle/images").iterdir())
