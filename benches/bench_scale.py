"""Libraries of 1,000 and 10,000 variants, in two shapes.

Compiling 10,000 Triton variants takes minutes, so `kiln build` gets small CUDA templates, which
NVRTC compiles many to an image. Triton's shape, an image of real size for every variant, comes from
multiplying the workload's bundle, and goes through the single-purpose tools.
"""

import hashlib
import json
import shutil
import time
from pathlib import Path

import bench_triton
from drivers import StandIn
from measure import duration, row, side_by_side, speedup
from support import WORKLOAD, run, write

COUNTS = (1_000, 10_000)
SOURCE = """
template <typename T, int KERNEL, int BLOCK>
__global__ void fill(T* out, int n) { out[threadIdx.x] = n * KERNEL + BLOCK; }
"""
PROGRAM = """
#include "many.h"
int main(void) {
  static int out[32];
  return many_k0_i32(kiln_cuda(0), out, 50) != KILN_OK;
}
"""


def write_manifest(count):
    def kernel(number):
        return {
            "source": "fill.cu",
            "compiler": "nvrtc",
            "entry": f"fill<T, {number}, BLOCK>",
            "types": {"T": ["i32", "fp32"]},
            "args": {"out": "T*", "n": "i32"},
            "constants": {"BLOCK": list(range(1, 51))},
            "when": "n <= BLOCK",
            "grid": ["cdiv(n, BLOCK)"],
            "block": [32],
        }

    kernels = {f"k{number}": kernel(number) for number in range(count // 100)}
    manifest = {"name": "many", "targets": ["sm_90a"], "kernels": kernels}
    write(".", {"fill.cu": SOURCE, f"{count}.yaml": json.dumps(manifest, indent=1)})


def multiply_workload(count):
    """Each kernel under several names, with five copies of each variant. A cubin ignores what
    follows its end, so a suffix makes each copy an image of its own."""
    index = json.loads(Path("bundle/index.json").read_text())
    originals, images = index["functions"], Path(f"wide-{count}/images")
    images.mkdir(parents=True)

    def copy_variant(variant, order, copy):
        content = Path(f"bundle/images/{variant['image']['sha256']}.cubin").read_bytes()
        content += f"{copy} {order}".encode()
        digest = hashlib.sha256(content).hexdigest()
        (images / f"{digest}.cubin").write_bytes(content)
        return {
            **variant,
            "label": f"{variant['label']} COPY={order}",
            "order": order,
            "constants": {**variant["constants"], "COPY": order},
            "image": {"sha256": digest, "kind": "cubin", "size": len(content)},
        }

    def copy_function(function, copy):
        variants = [copy_variant(v, n, copy) for n, v in enumerate(function["variants"] * 5)]
        names = {key: f"{function[key]}_{copy}" for key in ["name", "kernel"]}
        return {**function, **names, "variants": variants}

    copies = round(count / (5 * sum(len(function["variants"]) for function in originals)))
    index["functions"] = [copy_function(f, copy) for copy in range(copies) for f in originals]
    index["tests"] = {"kernels": {}, "files": {}}
    (images.parent / "index.json").write_text(json.dumps(index))


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def build(count):
    run("kiln", "build", f"{count}.yaml", "--out", f"out-{count}", "--cache", f"cache-{count}")


def after_nvrtc(count):
    write_manifest(count)
    run("compile-kernel", f"{count}.yaml", "--out", f"only-{count}", "--cache", f"cache-{count}")
    return seconds(lambda: build(count))


def after_triton(count):
    def chain():
        run("kiln", "merge", f"wide-{count}", "--out", "wide/bundle")
        run("gen-header", "wide/bundle", "--out", "wide")
        run("bin2obj", "wide/bundle", "--out", "wide/images.o")
        flags = ["-O2", "-fPIC", "-ffunction-sections", "-fdata-sections"]
        run("cc", *flags, "-c", "layers.c", cwd="wide")
        run("archive", "layers.o", "images.o", "--out", "liblayers.a", cwd="wide")
        run("cc", "-shared", "layers.o", "images.o", "-o", "liblayers.so", cwd="wide")

    multiply_workload(count)
    shutil.rmtree("wide", ignore_errors=True)
    return seconds(chain)


def after_the_compiler(shape, measure, cold):
    few, many = map(measure, COUNTS)
    work = f"10,000 variants {shape}, all after the vendor compiler"
    peer = "compiling layers.yaml cold"
    row(work, duration(many), peer, duration(cold), f"{many / cold:.2f}x its time", "under 5x")
    growth = f"{many / few:.1f}x its time"
    row("the same", duration(many), "1,000 variants", duration(few), growth, "at most 10x")


def nothing_changed():
    Path("variants.json").write_text(json.dumps(list(bench_triton.variants())))
    contenders = [
        lambda: build(COUNTS[1]),
        lambda: bench_triton.python(bench_triton.LOOP, "variants.json"),
    ]
    side_by_side(*contenders, rounds=1)
    ours, theirs = side_by_side(*contenders)
    speedup("10,000 variants, nothing changed", ours, "Triton's warm loop for 47", theirs, "1x")


def start_up():
    write(".", {"main.c": PROGRAM})
    for count in COUNTS:
        lib = Path(f"out-{count}/lib").absolute()
        flags = [f"-Iout-{count}/include", f"-L{lib}", f"-Wl,-rpath,{lib}", "-lmany"]
        run("cc", "main.c", *flags, "-o", f"program-{count}")
    recording, driver = StandIn(cuda=["9.0"]), StandIn(cuda=["9.0"], record=False)
    run(f"./program-{COUNTS[1]}", env=recording.env)
    programs = [lambda n=count: run(f"./program-{n}", env=driver.env) for count in COUNTS]
    few, many = side_by_side(*programs, rounds=201)
    row(
        "a program that links 10,000 variants and launches one, on a stand-in driver",
        duration(many),
        "1,000 variants",
        duration(few),
        f"{many / few:.2f}x its time; images loaded: {len(recording.calls('load'))}",
        "no growth; one image",
    )


def main(folder):
    shutil.copytree(WORKLOAD, folder, dirs_exist_ok=True)
    cold = seconds(lambda: run("compile-kernel", "layers.yaml", "--out", "bundle"))
    after_the_compiler("of CUDA templates", after_nvrtc, cold)
    after_the_compiler("with a Triton image each", after_triton, cold)
    nothing_changed()
    start_up()
