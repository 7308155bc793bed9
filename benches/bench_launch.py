"""The host's time for one launch, dispatch included, beside a bare cuLaunchKernel."""

import json
import statistics

from measure import duration, row
from support import ROOT, WORKLOAD, run, tool_path

NEEDS_GPU = True


def main(folder):
    run("kiln", "build", WORKLOAD / "layers.yaml", "--kernel", "scale_add", "--out", "out")
    bundle = folder / "out/bundle"
    variant = json.loads((bundle / "index.json").read_text())["functions"][0]["variants"][0]
    includes = ["-Iout/include", f"-I{tool_path('cuda')}/include"]
    libraries = ["out/lib/liblayers.a", "-l:libcuda.so.1", "-ldl", "-lpthread"]
    run("cc", "-O2", *includes, ROOT / "benches/launch.c", *libraries, "-o", "launch")
    cubin = bundle / f"images/{variant['image']['sha256']}.cubin"
    samples = {"ours": [], "bare": []}
    for line in run("./launch", cubin, variant["entry"], variant["block"][0]).stdout.splitlines():
        who, seconds = line.split()
        samples[who].append(float(seconds))
    ours, bare = map(statistics.median, samples.values())
    work, result = "one launch, dispatch included", f"{ours / bare:.3f}x the time"
    row(work, duration(ours), "bare cuLaunchKernel", duration(bare), result, "at most 1.05x")
