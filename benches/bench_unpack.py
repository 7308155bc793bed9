"""The first launch from a compressed library, beside the first from a plain one."""

import ctypes
import shutil

from measure import duration, row, side_by_side
from support import WORKLOAD, run

NEEDS_GPU = True
ROUNDS = 31


def device_memory(size):
    cuda = ctypes.CDLL("libcuda.so.1")
    context, memory = ctypes.c_void_p(), ctypes.c_void_p()
    assert cuda.cuInit(0) == 0
    assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert cuda.cuCtxSetCurrent(context) == 0
    assert cuda.cuMemAlloc_v2(ctypes.byref(memory), ctypes.c_size_t(size)) == 0
    return memory


def first_launches(folder, memory, *flags):
    """A function that launches from a new copy of the library each time, so each is a first."""
    run("kiln", "build", WORKLOAD / "layers.yaml", "--out", "out", *flags)
    # The attention kernel has the workload's largest frame.
    caller = """
        #include "layers.h"
        int launch(void* x) {
          return layers_attention_bf16(kiln_cuda(0), x, x, x, x, 64, 1, 128, true, 1) != KILN_OK;
        }
    """
    sources = ["-Iout/include", "-xc", "-", "-xnone", "out/lib/liblayers.a"]
    run("cc", "-shared", "-fPIC", *sources, "-l:libzstd.so.1", "-o", "caller.so", input=caller)
    names = [folder / f"copy{''.join(flags)}-{number}.so" for number in range(ROUNDS)]
    launchers = iter([ctypes.CDLL(shutil.copy("caller.so", name)).launch for name in names])

    def launch():
        assert next(launchers)(memory) == 0

    return launch


def main(folder):
    memory = device_memory(1 << 20)
    contenders = [first_launches(folder, memory, "--compress"), first_launches(folder, memory)]
    packed, plain = side_by_side(*contenders, rounds=ROUNDS)
    longer = f"{(packed - plain) * 1e3:.2f} ms longer"
    work = "a library's first launch after `--compress`"
    row(work, duration(packed), "without it", duration(plain), longer, "at most 1 ms")
