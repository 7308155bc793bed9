"""Small Ascend projects whose kernels report the tiling that they see."""

import ctypes
import shutil
import tempfile
from pathlib import Path

from support import run, write

STAND_IN = Path(__file__).with_name("cann")
SOURCES = ["--host", "host/k_tiling_func.cpp", "--device", "device/k_op_kernel.cpp"]
CHIP = ["--aiv-num", 40, "--ub-size", 2000]
AT_LAUNCH = 7

HEADER = "#pragma once\nstruct AutofuseTilingData { unsigned block_dim; };\n"
HOST = """
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include "autofuse_tiling_data.h"
#ifndef IS_STATIC
#define IS_STATIC true
#endif
extern "C" bool AutofuseIsStaticShape() { puts("noise"); fflush(stdout); return IS_STATIC; }
extern "C" const char* GenConstTilingData(char* config_file, int aiv_num, int ub_size) {
  static char header[200];
  int tuned = 0;
  if (*config_file && fscanf(fopen(config_file, "r"), "1 %d", &tuned) != 1) return nullptr;
  sprintf(header, "#pragma once\\nstruct AutofuseTilingData { const unsigned block_dim = %d; };",
          tuned + aiv_num + ub_size);
  return header;
}
"""
PLAIN_KERNEL = """
extern "C" __global__ __aicore__ void k(GM_ADDR out, AutofuseTilingData t) { *(int*)out = SEEN; }
"""


def device(kernel=PLAIN_KERNEL, launch="k<<<1, nullptr, nullptr>>>(out, *tiling_data)", seen=None):
    return f"""#include "kernel_operator.h"
#include "autofuse_tiling_data.h"
#define SEEN ({seen or "t.block_dim"})
{kernel}
extern "C" void AutofuseLaunch(uint8_t* out, AutofuseTilingData* tiling_data) {{ {launch}; }}
"""


def project(folder=".", host=HOST, kernel=None):
    files = {
        "host/k_tiling_func.cpp": host,
        "host/autofuse_tiling_data.h": HEADER,
        "device/k_op_kernel.cpp": kernel or device(),
        "device/autofuse_tiling_data.h": HEADER,
    }
    write(folder, files)


def link(*arguments, out="k.so", toolchain=None, **options):
    toolchain = toolchain or STAND_IN.with_name("toolchain.yaml")
    return run("ascend-link", "--toolchain", toolchain, "--out", out, *arguments, **options)


def load(path="k.so"):
    """Loads a copy, since the loader remembers libraries by name."""
    return ctypes.CDLL(shutil.copy(path, tempfile.mkdtemp(dir=Path.cwd())))


def tiling_seen(path="k.so"):
    """The `block_dim` that the kernel works with, when the launch passes AT_LAUNCH."""
    seen = ctypes.c_int()
    load(path).AutofuseLaunch(ctypes.byref(seen), ctypes.byref(ctypes.c_uint(AT_LAUNCH)))
    return seen.value


def wrapped_toolkit(script="", place="tools/bisheng_compiler/bin"):
    """A toolkit whose compiler logs its arguments to `calls`, and runs `script` before its work."""
    compiler = STAND_IN / "tools/bisheng_compiler/bin/bisheng"
    wrapper = f'#!/bin/sh\necho "$*" >>"{Path.cwd()}/calls"\n{script}\nexec "{compiler}" "$@"\n'
    write(".", {f"cann/{place}/bisheng": wrapper, "toolchain.yaml": "ascend: cann\n"})
    Path("cann", place, "bisheng").chmod(0o755)
    return "toolchain.yaml"


def take_compiles():
    """The command lines of the compiles since the last call, sorted by source."""
    lines = Path("calls").read_text().splitlines()
    Path("calls").unlink()
    return sorted((line for line in lines if " -c " in line), key=lambda line: line.split()[-1])
