"""`kiln compile-triton`, and the single-purpose tools, serve ONNX Runtime's loader."""

import ctypes
import shutil
import tempfile
from pathlib import Path

import pytest

from support import ROOT, STRICT, run, tool_path, write
from triton_kernels.helpers import VERSIONS, toolchain_with, variants

EXAMPLE = ROOT / "examples/onnxruntime"
ARCHIVE = ["-Wl,--whole-archive", "triton_kernel_infos.a", "-Wl,--no-whole-archive"]
PRINT = r"""
    #include <dlfcn.h>
    #include <cstdio>
    #include <map>
    #include "triton_kernel_infos.h"
    int main() {
      for (size_t i = 0; i < sizeof(kernel_infos) / sizeof(kernel_infos[0]); i++) {
        const _TritonKernelInfo& k = kernel_infos[i];
        const char* image = static_cast<const char*>(dlsym(RTLD_DEFAULT, k.name_start));
        std::printf("%s|%.3s|%s|%s|%s|%d*%d", k.name_start, image + 1, k.func_name, k.group_name,
                    k.name, k.num_warps, k.warp_size);
        for (auto& c : std::map<std::string, int>(k.constants.begin(), k.constants.end()))
          std::printf("|%s=%d", c.first.c_str(), c.second);
        std::puts("");
      }
    }
    """
KERNELS = """
    import torch
    import triton
    import triton.language as tl

    @triton.jit
    def fill(out, flag, SIZE: tl.constexpr = 32, ON: tl.constexpr = 0):
        tl.store(out + tl.arange(0, SIZE), flag)

    @triton.jit
    def product(a):
        at = a + tl.arange(0, 128)[:, None] * 128 + tl.arange(0, 128)
        tl.store(at, tl.dot(tl.load(at), tl.load(at + 16384)))

    @triton.jit
    def tiles(a):
        tile = tl.make_tensor_descriptor(a, [32, 32], [32, 1], [32, 32])
        tile.store([0, 0], tl.zeros([32, 32], tl.float32))

    ENTRY = {"name": "fill", "group": "g", "func": fill, "sig": "*i8,i1", "kwargs": {}}

    def get_function_table():
        return TABLE
    """


def table(text):
    write(".", {"k.py": KERNELS.replace("TABLE", text)})


def compile_triton(*arguments, script="k.py", status=0):
    return run("kiln", "compile-triton", "--script_files", script, *arguments, status=status)


def link_and_run(program):
    include = ["-I.", "-isystem", tool_path("cuda") / "include"]
    flags = [*STRICT, "-rdynamic", "-Wl,--fatal-warnings"]
    run("c++", *flags, *include, program, *ARCHIVE, "-ldl", "-o", "program")
    return run("./program").stdout.splitlines()


def image(symbol):
    """The bytes between a pair of the archive's symbols."""
    # The loader would hand out an earlier library of the same name.
    library = tempfile.mktemp(".so", dir=Path.cwd())
    run("cc", "-shared", *ARCHIVE, "-o", library)
    symbols = ctypes.CDLL(library)
    start, end = (
        ctypes.addressof(ctypes.c_char.in_dll(symbols, f"{symbol}_{at}")) for at in ["start", "end"]
    )
    return ctypes.string_at(start, end - start)


def build_example(route, *targets):
    shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True)
    if route == "script":
        compile_triton("--ort_root", "unused", *targets, script="softmax.py")
        return
    if route == "plain":
        Path("kernels.yaml").write_text(Path("kernels.yaml").read_text().replace("packed", "plain"))
    run("compile-kernel", "kernels.yaml", "--out", "bundle", *targets)
    run("gen-header", "bundle", "--format", "onnxruntime", "--out", ".")
    run("bin2obj", "bundle", "--format", "onnxruntime", "--out", "images.o")
    run("archive", "images.o", "--out", "triton_kernel_infos.a")


@pytest.mark.parametrize(
    ("target", "kind", "warp"), [("sm_80", "cubin", 32), ("gfx942", "hsaco", 64)]
)
def test_every_field_reaches_cxx_and_every_symbol_is_found(target, kind, warp):
    kwargs = '{"num_warps": 2, "constants": {"SIZE": 64, "ON": True}}'
    table(f"""[ENTRY, {{**ENTRY, "name": 'a-b."c', "group": "g\\\\", "kwargs": {kwargs}}}]""")
    write(".", {"print.cpp": PRINT})
    compile_triton("--target", target)
    assert link_and_run("print.cpp") == [
        f"_binary_fill_{kind}_start|ELF|fill|g|fill|4*{warp}",
        f'_binary_a_b__c_{kind}_start|ELF|fill|g\\|a-b."c|2*{warp}|ON=1|SIZE=64',
    ]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_packed_kernel_takes_exactly_its_struct(version):
    shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True)
    Path("kernels.yaml").write_text(Path("kernels.yaml").read_text().replace("fp32, ", ""))
    targets = ["--target", "sm_90a,gfx942"]
    run("compile-kernel", "kernels.yaml", "--out", "bundle", *targets, *toolchain_with(version))
    for variant in variants():
        assert [param["size"] for param in variant["params"]] == [8, 8, 4, 4, 4, 1, 1, 1, 1]
        assert variant["params"][-1]["offset"] == 31


def test_several_targets_join_as_nvidias_own_tool_joins_them():
    table("[ENTRY]")
    members = []
    for target in ["80", "90a"]:
        compile_triton("--target", f"sm_{target}")
        Path(f"{target}.cubin").write_bytes(image("_binary_fill_cubin"))
        members.append(f"--image3=kind=elf,sm={target},file={target}.cubin")
    fatbinary = tool_path("cuda") / "bin/fatbinary"
    run(fatbinary, "--create=both.fatbin", "-64", "--compress=false", *members)
    compile_triton()
    assert image("_binary_fill_cubin") == Path("both.fatbin").read_bytes()


@pytest.mark.parametrize("route", ["script", "tools"])
def test_the_examples_loader_finds_its_kernels(route):
    build_example(route, "--target", "sm_90a")
    assert len(link_and_run("loader.cpp")) == 4


def test_amd_code_with_hidden_parameters_is_refused():
    shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True)
    Path("kernels.yaml").write_text(Path("kernels.yaml").read_text().replace("packed", "plain"))
    run("compile-kernel", "kernels.yaml", "--out", "bundle", "--target", "gfx942")
    done = run("gen-header", "bundle", "--format", "onnxruntime", "--out", "out", status=1)
    assert "`abi: packed`" in done.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("None", "returns NoneType, not a list"),
        ("[]", "no entries"),
        ("[ENTRY, ENTRY]", "already has an entry of this name"),
        ('[{**ENTRY, "name": "a-b"}, {**ENTRY, "name": "a_b"}]', "the same symbol"),
        ('[{**ENTRY, "group": None}]', "entry 0 (`fill`) needs a str as its `group`"),
        ('[{**ENTRY, "sig": "*i8"}]', "one type for each of: out, flag"),
        ('[{**ENTRY, "sig": "*i8,i7"}]', "unknown type `i7`"),
        ('[{**ENTRY, "kwargs": {"constants": {"SIZE": 1.5}}}]', "constant `SIZE` the value 1.5"),
        ("[ENTRY][1]", "IndexError"),
        ('[{**ENTRY, "kwargs": {"num_ctas": 2}}]', "it needs clusters"),
        ('[{**ENTRY, "func": product, "sig": "*fp32"}]', "bytes of shared memory"),
        ('[{**ENTRY, "func": tiles, "sig": "*fp32"}]', "needs scratch memory"),
    ],
)
def test_a_table_that_cannot_be_served_leaves_earlier_outputs(text, message):
    table(text)
    write(".", {"triton_kernel_infos.h": "earlier"})
    assert message in compile_triton("--target", "sm_90a", status=1).stderr
    assert Path("triton_kernel_infos.h").read_text() == "earlier"
    assert not Path("triton_kernel_infos.a").exists()


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("route", "targets"), [("script", []), ("tools", ["--target", "sm_90a"]), ("plain", [])]
)
def test_a_struct_of_arguments_gives_the_right_result(route, targets):
    build_example(route, *targets)
    states = [line.partition(": ")[2] for line in link_and_run("loader.cpp")]
    assert states == ["ran right", "ran right", "loaded", "loaded"]
