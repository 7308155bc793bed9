"""Images depend on the sources and the compilers, and on nothing else."""

import os
import time
from pathlib import Path

import pytest

from cfamily.helpers import COMPILERS, compile_here, image, project, toolchain_with
from support import contents, run, tool_path, write

SOURCE = """
#ifndef __CUDACC_RTC__
#include <assert.h>
#endif
#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif
#include "helper.h"
#ifdef __cplusplus
namespace {
#endif
__global__ void k(char* x, int n) {
  assert(n > 0);
  x[0] = (__DATE__ __TIME__ __FILE__)[n] + helper(n);
#ifndef __CUDACC_RTC__
  x[1] = (__TIMESTAMP__ __BASE_FILE__)[n];
#endif
#ifdef __CUDACC__
  *(__half*)x = __hadd(*(__half*)x, __float2half(n));
#endif
}
#ifdef __cplusplus
}
#endif
"""
HELPER = "static inline __device__ char helper(int n) { return __FILE__[n]; }\n"


@pytest.mark.parametrize("line_info", [False, True])
@pytest.mark.parametrize("compiler", COMPILERS)
def test_two_machines_give_the_same_bytes(compiler, line_info, tmp_path):
    first, second = Path("one/project"), Path("other é $x/deeper/project")
    for age, folder in enumerate([first, second]):
        args = {"x": "i8*", "n": "i32"}
        project(compiler, SOURCE, folder, args=args, includes=["../inc"], line_info=line_info)
        write(folder.parent, {"inc/helper.h": HELPER})
        for file in folder.parent.rglob("*"):
            os.utime(file, (age, time.time() * age))
    [variant] = compile_here(cwd=first)

    # As in Bazel's sandbox, every file is a link.
    for number, file in enumerate([*second.glob("k.*"), second.parent / "inc/helper.h"]):
        file.symlink_to(file.rename(tmp_path / f"real-{number}"))

    for decoy in ["nvcc", "cc", "gcc", "clang", "ptxas", "as", "ld"]:
        write("decoys", {decoy: "#!/bin/sh\nexit 1\n"})
        Path("decoys", decoy).chmod(0o755)
    write("stray", {"helper.h": "#error stray\n", "assert.h": "#error stray\n"})
    Path("cuda é").symlink_to(tool_path("cuda"))
    Path("temp files").mkdir()
    env = {
        **toolchain_with(cuda=tmp_path / "cuda é"),
        "PATH": tmp_path / "decoys",
        "CPATH": tmp_path / "stray",
        "NVCC_APPEND_FLAGS": "-G",
        "HOME": tmp_path,
        "TMPDIR": tmp_path / "temp files",
        "TZ": "Asia/Tokyo",
    }
    compile_here("--cache", tmp_path / "cache", cwd=second, env=env, umask=0o077)

    assert contents(first / "bundle") == contents(second / "bundle")
    built = image(variant, first / "bundle")
    for folder in [tmp_path, tool_path("cuda")]:
        assert bytes(folder) not in built.read_bytes()
    assert time.strftime("%b %e %Y").encode() not in built.read_bytes()
    assert (".debug_line" in run("readelf", "-SW", built).stdout) == line_info


@pytest.mark.parametrize("compiler", ["nvcc", "nvrtc"])
def test_an_assert_in_the_toolkits_headers_does_not_name_the_toolkit(compiler):
    source = """
        #define CCCL_ENABLE_ASSERTIONS
        #include <cuda/std/array>
        __global__ void k(float* x) { *x = (*(cuda::std::array<float, 2>*)x)[threadIdx.x]; }"""
    project(compiler, source)
    Path("link").symlink_to(tool_path("cuda"))
    code = image(compile_here(env=toolchain_with(cuda="link"))[0]).read_bytes()
    assert b"include/cccl/cuda/std/" in code
    assert bytes(Path.cwd()) not in code
    assert bytes(tool_path("cuda").resolve()) not in code
