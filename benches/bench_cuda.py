"""Compiles pointwise.yaml beside nvcc, called once for all 24 variants and once for each."""

import shutil
from pathlib import Path

from measure import duration, row, side_by_side, speedup
from support import WORKLOAD, run, tool_path

SIGNATURES = {"gelu": "const {0}*, {0}*, int", "swiglu": "const {0}*, const {0}*, {0}*, int"}
INSTANCES = [
    f"template __global__ void {kernel}<{value}, {unroll}>({signature.format(value)});\n"
    for kernel, signature in SIGNATURES.items()
    for value in ["float", "__half", "__nv_bfloat16"]
    for unroll in [1, 2, 4, 8]
]


def nvcc(instances):
    Path("peer.cu").write_text('#include "pointwise.cu"\n' + "".join(instances))
    run(tool_path("cuda") / "bin/nvcc", "-cubin", "-arch=sm_90a", "peer.cu")


def forget():
    for folder in ["cache", "bundle", "out"]:
        shutil.rmtree(folder, ignore_errors=True)


def compile_kernel(manifest="pointwise.yaml"):
    run("compile-kernel", manifest, "--out", "bundle", "--cache", "cache")


def build():
    run("kiln", "build", "pointwise.yaml", "--out", "out", "--cache", "cache")


def main(folder):
    shutil.copytree(WORKLOAD, folder, dirs_exist_ok=True)
    Path("nvcc.yaml").write_text(Path("pointwise.yaml").read_text().replace("nvrtc", "nvcc"))
    bundle, library, through_nvcc, together = side_by_side(
        compile_kernel,
        build,
        lambda: compile_kernel("nvcc.yaml"),
        lambda: nvcc(INSTANCES),
        rounds=3,
        before=forget,
    )
    [apart] = side_by_side(lambda: [nvcc([instance]) for instance in INSTANCES], rounds=1)
    cold, one_call = "pointwise.yaml, empty cache", "one nvcc call for all 24"
    speedup(cold, bundle, one_call, together, "2x")
    speedup(cold, bundle, "one nvcc call each", apart, "20x")
    speedup("the same, and on to the libraries", library, one_call, together, "none")
    speedup("the same, with `compiler: nvcc`", through_nvcc, one_call, together, "none")
    build()
    [unchanged] = side_by_side(build, rounds=21)
    row("pointwise.yaml, nothing changed", duration(unchanged), "", "", "", "a few ms")
