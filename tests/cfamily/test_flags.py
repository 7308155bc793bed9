"""Flags take effect as in a plain compiler run, and none of them bypasses a check."""

import os
import shutil

import pytest

from cfamily.helpers import COMPILERS, compile_here, image, project, refusal, toolchain_with
from support import run, tool_path, write

OPTION_FILES = {
    "include.rsp": "-include config.h\n",
    "quiet.rsp": "-w\n",
    "native.rsp": "-O2 '-march=nat'ive\n",
    "outer.rsp": '"@my options/inner.rsp" @outer.rsp',
    "my options/inner.rsp": "-mtune=native",
    "nvcc.txt": "--gpu-architecture native",
    "fast.rsp": "-Ofast -mpc64",
}


@pytest.fixture(autouse=True)
def write_option_files(in_a_fresh_folder):
    write(".", OPTION_FILES)


def write_project(compiler, source, flags, **keys):
    """Returns the environment. `compiler` may end in `/clang` to select clang as `cc`."""
    language, _, cc = compiler.partition("/")
    project(language, source, flags=[*COMPILERS[language].get("flags", []), *flags], **keys)
    return toolchain_with(cc=tool_path(cc or "cc"))


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        *((compiler, ["-include", "config.h"]) for compiler in [*COMPILERS, "c/clang"]),
        ("c", ["--include=config.h"]),
        ("c", ["@include.rsp"]),
        ("c", ["-Wp,-include,config.h"]),
        ("c++/clang", ["-Xpreprocessor", "-include", "-Xpreprocessor", "config.h"]),
        ("c/clang", ["-Xclang", "-include", "-Xclang", "config.h"]),
        ("hip", ["-Xclang", "-include", "-Xclang", "config.h"]),
        ("nvcc", ["--options-file", "include.rsp"]),
        ("nvrtc", ["--pre-include=config.h"]),
    ],
)
def test_a_forced_include_follows_the_constants_and_precedes_the_source(compiler, flags):
    write(".", {"config.h": "#if BLOCK == 8\n#define GAIN 5\n#endif\n"})
    source = "#if GAIN != 5\n#error no config.h\n#endif\n__global__ void k(float* x) {}"
    env = write_project(compiler, source, flags, constants={"BLOCK": 8})
    assert len(compile_here(env=env)) == 1


@pytest.mark.parametrize("compiler", ["c", "hip"])
def test_imacros_precedes_the_source(compiler):
    write(".", {"config.h": "#define GAIN 5\n"})
    source = "__global__ void k(float* x) { *x = GAIN; }"
    assert len(compile_here(env=write_project(compiler, source, ["-imacros", "config.h"]))) == 1


@pytest.mark.parametrize(
    ("compiler", "flags", "prologue"),
    [
        *((compiler, ["-w"], "") for compiler in [*COMPILERS, "c/clang"]),
        ("c", ["@quiet.rsp", "-flto", "-g0", "-gsplit-dwarf", "-gz"], ""),
        ("c/clang", ["-Wno-everything", "-Wno-error", "-flto", "-gsplit-dwarf"], ""),
        ("c", ["-Dfloat=double", "-w"], ""),
        ("c", [], "#pragma GCC system_header\n#define float double\n"),
        ("c++", ["-fpermissive", "-w", "-Dstatic_assert(...)="], ""),
    ],
)
def test_nothing_disables_the_signature_check(compiler, flags, prologue):
    env = write_project(compiler, prologue + "__global__ void k(double* x) {}", flags)
    assert "argument `x` is fp32*, but parameter 1 in the source is fp64*" in refusal(env=env)


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("c", ["@native.rsp"]),
        ("c/clang", ["@outer.rsp"]),
        ("c/clang", ["--config", "./native.rsp"]),
        ("c++", ["-mcpu=native+sve"]),
        ("hip", ["--offload-arch=gfx90a,native"]),
        ("nvcc", ["-arch", "native"]),
        ("nvcc", ["-optf", "include.rsp,nvcc.txt"]),
        ("nvcc", ["-Xcompiler", "@native.rsp"]),
    ],
)
def test_the_build_machine_is_rejected_in_any_spelling(compiler, flags):
    env = write_project(compiler, "__global__ void k(float* x) {}", flags)
    assert "depend on the machine" in refusal(env=env)


def test_the_word_native_is_accepted_elsewhere():
    project("c", "void k(float* x) {}", flags=["-Darch=native", "-I", "native"])
    assert len(compile_here()) == 1


@pytest.mark.parametrize(
    ("compiler", "flags"), [("c", ["@fast.rsp"]), ("c", ["--fast-math"]), ("c/clang", ["-Ofast"])]
)
def test_no_startup_code_sets_floating_point_modes(compiler, flags):
    [variant] = compile_here(env=write_project(compiler, "void k(float* x) {}", flags))
    code = run("objdump", "-d", image(variant)).stdout
    assert "ldmxcsr" not in code
    assert "fldcw" not in code


def test_a_32_bit_abi_is_rejected():
    project("c", "void k(float* x) {}", flags=["-m32", "-ffreestanding"])
    assert "LP64" in refusal()


def test_nvrtc_preserves_bytes_that_are_not_utf8():
    source = b'__device__ char text[] = "<\xe9\xff>";\n__global__ void k(float* x) { *x = *text; }'
    project("nvrtc", source)
    assert b"<\xe9\xff>\0" in image(compile_here()[0]).read_bytes()
    project("nvrtc", source.replace(b'"<', b'R"(<').replace(b'>"', b'>)"'))
    assert "the byte 0xff" in refusal()


@pytest.mark.parametrize("compiler", ["c", "c++"])
def test_a_full_disk_is_not_reported_as_a_missing_function(compiler):
    # /dev/full fails every write with ENOSPC, and the compiler proper takes it as its output.
    script = f'#!/bin/sh\nexec {shutil.which("cc")} -wrapper "{os.path.abspath("full")}" "$@"\n'
    redirect = """
        #!/bin/bash
        [[ $1 == */cc1* ]] && exec "${@/*cc??????.s//dev/full}"
        exec "$@"
    """
    write(".", {"cc": script, "full": redirect})
    run("chmod", "+x", "cc", "full")
    project(compiler, "void k(float* x) {}")
    message = refusal(env=toolchain_with(cc=os.path.abspath("cc")))
    assert "No space left on device" in message
    assert "function `k`" not in message
    assert "function for" not in message


def test_a_warning_about_the_entry_is_not_reported_as_a_missing_function():
    source = "__attribute__((deprecated)) void k(float* x) {}"
    for compiler in ["c", "c++"]:
        project(compiler, source, flags=["-Werror"])
        assert "correct the error below" in refusal()
