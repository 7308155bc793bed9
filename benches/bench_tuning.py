"""A sweep of matmul shapes: a tuned library beside `triton.autotune`, on the same configs."""

import os
import time

import yaml

from measure import speedup
from support import WORKLOAD, run

NEEDS_GPU = True

# BM, BN, BK, num_warps, num_stages
CONFIGS = [
    (128, 256, 64, 8, 3),
    (128, 128, 64, 4, 4),
    (128, 64, 64, 4, 4),
    (64, 128, 64, 4, 4),
    (64, 64, 128, 4, 4),
    (64, 32, 128, 4, 5),
    (32, 64, 128, 2, 5),
    (16, 32, 256, 2, 4),
]
SHAPES = [
    (16, 4096, 4096),
    (128, 4096, 1024),
    (512, 512, 512),
    (1024, 1024, 1024),
    (2048, 768, 3072),
    (4096, 4096, 4096),
]


def settings():
    for *tile, num_warps, num_stages in CONFIGS:
        constants = dict(zip(["BM", "BN", "BK"], tile, strict=True))
        yield constants, {"num_warps": num_warps, "num_stages": num_stages}


def manifest():
    """What `kiln record` writes for the autotuned kernel below, less the recorded data."""
    matmul = {
        "source": str(WORKLOAD / "layers.py"),
        "args": {
            "a": {"type": "const fp16*", "shape": ["M", "K"]},
            "b": {"type": "const fp16*", "shape": ["K", "N"]},
            "c": {"type": "fp16*", "shape": ["M", "N"]},
            **dict.fromkeys("MNK", "i32"),
        },
        "aligned": list("abcMNK"),
        "configs": [{"constants": tile, "options": options} for tile, options in settings()],
        "tune_by": list("MNK"),
        "grid": ["cdiv(M, BM)", "cdiv(N, BN)"],
        "tests": [dict(zip("MNK", shape, strict=True)) for shape in SHAPES],
    }
    return {"name": "sweep", "targets": ["sm_90a"], "kernels": {"matmul": matmul}}


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main(folder):
    os.environ["TRITON_CACHE_DIR"] = str(folder / "triton-cache")
    import torch
    import triton

    from on_gpu import Call, compare, load, random

    (folder / "kernels.yaml").write_text(yaml.safe_dump(manifest(), sort_keys=False))
    out, layers = folder / "out", load(WORKLOAD / "layers.py")
    configs = [triton.Config(tile, **options) for tile, options in settings()]
    autotuned = triton.autotune(configs, key=list("MNK"))(layers.matmul)
    calls = [
        {"a": random(M, K), "b": random(K, N), "c": random(M, N), "M": M, "N": N, "K": K}
        for M, N, K in SHAPES
    ]

    def grid(meta):
        return triton.cdiv(meta["M"], meta["BM"]), triton.cdiv(meta["N"], meta["BN"])

    def tune():
        run("kiln", "test", "kernels.yaml", "--out", out, "--tune", "tuning.json")
        run("kiln", "build", "kernels.yaml", "--out", out, "--tuning", "tuning.json")

    def autotune():
        for args in calls:
            autotuned[grid](**args)
        torch.cuda.synchronize()

    # Triton's start-up is left out of its time, though ours is in.
    layers.scale_add[(1,)](*(random(16) for _ in range(3)), 1.0, 16, BLOCK=16)
    work = f"tuning from cold, {len(CONFIGS)} configs on {len(SHAPES)} shapes"
    speedup(work, seconds(tune), "triton.autotune", seconds(autotune), "2x")
    for args in calls:
        work = "tuned matmul, {M} x {N} x {K}".format(**args)
        theirs = lambda args=args: autotuned[grid](**args)  # noqa: E731
        compare(work, Call(out, "matmul", **args), "triton.autotune", theirs, args["c"], "+3%")
