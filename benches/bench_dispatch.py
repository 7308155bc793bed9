"""What choosing among 500 variants adds to a call, and the CPU grid beside a serial loop."""

import collections
import json
import os
import statistics

from drivers import StandIn
from measure import duration, row, speedup
from support import ROOT, run, write

WORK = """
void row_of_work(float* out, int row) {
  float sum = (float)row;
  for (int i = 0; i < 10000; i++) sum = sum * 0.999f + 1;
  out[row] = sum;
}
"""

KERNELS = """
#include <kiln_cpu.h>
#include "work.c"

void nothing(float* out) { (void)out; }
void rows(float* out) { row_of_work(out, kiln_program_id(0)); }
"""


def manifest():
    def choosing(blocks, **specialized):
        args = {name: {"type": "i32", "specialize": values} for name, values in specialized.items()}
        return {
            "source": str(ROOT / "tests/runtime/kernels/seven.ptx"),
            "entry": "seven",
            "args": {"out": {"type": "fp32*", "shape": ["n"]}},
            "host_args": {"n": "i32", **args},
            "aligned": ["out"],
            "constants": {"BLOCK": blocks},
            "when": "n <= BLOCK",
            "grid": ["cdiv(n, BLOCK)"],
            "block": [1],
        }

    on_cpu = {
        "source": "kernels.c",
        "args": {"out": "fp32*"},
        "host_args": {"n": "i32"},
        "grid": ["n"],
    }
    kernels = {
        "one": choosing([8000]),
        "thresholds": choosing([16 * i for i in range(1, 501)]),
        "product": choosing(
            [800 * i for i in range(1, 11)], mode=list(range(10)), dim=[32, 64, 128, 256, 512]
        ),
        "nothing": on_cpu,
        "rows": on_cpu,
    }
    return json.dumps({"name": "bench", "targets": ["sm_90", "cpu"], "kernels": kernels})


def main(folder):
    write(folder, {"work.c": WORK, "kernels.c": KERNELS, "kernels.yaml": manifest()})
    run("kiln", "build", "kernels.yaml", "--out", "out")
    sources = [ROOT / "benches/dispatch.c", "work.c", "out/lib/libbench.a"]
    run("cc", "-O2", "-Iout/include", *sources, "-ldl", "-lpthread", "-o", "dispatch")
    samples = collections.defaultdict(list)
    # A driver that returns at once leaves the library's own time.
    driver = StandIn(cuda=["9.0"], record=False)
    for line in run("./dispatch", env=driver.env).stdout.splitlines():
        name, seconds = line.split()
        samples[name].append(float(seconds))
    time = {name: statistics.median(values) for name, values in samples.items()}

    for name, how in [("thresholds", "500 size limits"), ("product", "10 x 10 x 5 variants")]:
        work, added = f"dispatch over {how}, random arguments", duration(time[name] - time["one"])
        row(work, duration(time[name]), "one variant", duration(time["one"]), added, "100 ns more")
    for name, programs in [("empty", "1 program"), ("empty_grid", "16 programs")]:
        row(f"an empty CPU kernel, {programs}", duration(time[name]), "", "", "", "under 1 µs")
    work = f"a large CPU grid on {len(os.sched_getaffinity(0))} cores"
    speedup(work, time["grid"], "the serial loop", time["serial"], "1.8x on 2 cores")
