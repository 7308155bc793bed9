"""A variant that cannot launch on its target is dropped from the bundle."""

import json
import re
from pathlib import Path

import pytest
import yaml

from runtime.helpers import Library, Machine
from support import contents, run, tool_path, write

CUDA_SOURCE = """
    template <int N> __global__ void plain(float* x) { *x = N; }
    template <int N> __global__ void __launch_bounds__(128) bounded(float* x) { *x = N; }
    template <int N> __global__ void staged(float* x) {
      __shared__ volatile float tile[4];
      tile[threadIdx.x % 4] = N;
      *x = tile[1];
    }
    #if __CUDA_ARCH__ >= 900
    template <int N> __global__ void __cluster_dims__(N) clustered(float* x) { *x = N; }
    template <int N> __global__ void __launch_bounds__(32, 1, 4) ranked(float* x) { *x = N; }
    #endif
    template <int N> __global__ void heavy(float* x) {
      float values[80];
      #pragma unroll
      for (int i = 0; i < 80; i++) values[i] = ((volatile float*)x)[i];
      #pragma unroll
      for (int i = 0; i < 80; i++) ((volatile float*)x)[79 - i] = values[79 - i];
    }
    template <int N> __global__ void local(float* x) {
      volatile float stack[N];
      stack[(int)x[0]] = 1;
      *x = stack[(int)x[1]];
    }
"""
TRITON_SOURCE = """
    import triton
    import triton.language as tl

    @triton.jit
    def fill(x, N: tl.constexpr):
        tl.store(x + tl.arange(0, N), 1.0)

    @triton.jit
    def three_products(x, K, N: tl.constexpr):
        m, n, k = tl.arange(0, 128), tl.arange(0, N), tl.arange(0, 32)
        p = tl.zeros((128, N), tl.float32)
        q = tl.zeros((128, N), tl.float32)
        r = tl.zeros((128, N), tl.float32)
        for start in range(0, K, 32):
            left = tl.load(x + m[:, None] * K + k[None, :] + start)
            right = x + (k[:, None] + start) * N + n[None, :]
            p = tl.dot(left, tl.load(right), p)
            q = tl.dot(left, tl.load(right + K * N), q)
            r = tl.dot(left, tl.load(right + 2 * K * N), r)
        tl.store(x + m[:, None] * N + n[None, :], (p * q + r).to(tl.float16))
"""
TRITON = {"source": "k.py", "compiler": None, "block": None}


def write_manifest(targets, **keys):
    kernel = {"source": "k.cu", "compiler": "nvrtc", "args": {"x": "fp32*"}, "grid": [1]}
    kernel = {key: value for key, value in (kernel | {"block": [32]} | keys).items() if value}
    manifest = {"name": "t", "targets": targets, "kernels": {"k": kernel}}
    text = yaml.safe_dump(manifest, sort_keys=False)
    write(".", {"k.yaml": text, "k.cu": CUDA_SOURCE, "k.py": TRITON_SOURCE})


def read_variants(bundle):
    return json.loads(Path(bundle, "index.json").read_text())["functions"][0]["variants"]


def sweep(entry, *values, **keys):
    return {"entry": entry, "constants": {"N": list(values)}, **keys}


# Each sweep has two variants, and only the first is over the limit.
LIMITS = {
    "threads": ("sm_80", sweep("plain<N>", 2048, 1024, block=["N"]), "2048 threads.*most 1024"),
    "threads along z": ("sm_80", sweep("plain<N>", 65, 64, block=[1, 1, "N"]), "65 threads.*64"),
    "launch bounds": ("sm_80", sweep("bounded<N>", 129, 128, block=["N"]), "the kernel.*most 128"),
    "registers": ("sm_90a", sweep("heavy<N>", 1024, 512, block=["N"]), r"\d+ registers.*65536"),
    "grid": ("sm_80", sweep("plain<N>", 65536, 65535, grid=[1, "N"]), "65536 blocks.*65535"),
    "local memory": ("sm_80", sweep("local<N>", 140000, 100), "560000 bytes of local.*524288"),
    "shared memory": (
        "sm_86",
        sweep("staged<N>", 101376 - 15, 101376 - 16, shared="N"),
        "101377 bytes of shared memory, and sm_86 allows at most 101376",
    ),
    "AMD shared memory": (
        "gfx90a",
        sweep("plain<N>", 65537, 65536, shared="N", compiler=None, source="k.hip"),
        "65537 bytes of shared memory, and gfx90a allows at most 65536",
    ),
    "cluster": ("sm_90a", sweep("clustered<N>", 32, 16, grid=[32]), "32 blocks per cluster.*16"),
    "partial cluster": ("sm_90a", sweep("clustered<N>", 4, 2, grid=[6]), "is 6.*multiple of 4"),
    "cluster rank": (
        "sm_90a",
        {"entry": "ranked<1>", "options": {"num_ctas": [8, 4]}},
        "8 blocks per cluster, and the kernel allows at most 4",
    ),
    "AMD cluster": (
        "gfx942",
        TRITON | {"entry": "fill", "constants": {"N": 256}, "options": {"num_ctas": [2, 1]}},
        "cluster of 2 blocks needs sm_90",
    ),
    "warps": (
        "sm_80",
        TRITON | {"entry": "fill", "constants": {"N": 256}, "options": {"num_warps": [64, 32]}},
        "2048 threads per block, and sm_80 allows at most 1024",
    ),
    "tensor memory": (
        "sm_100a",
        sweep("three_products", 256, 16, **TRITON, args={"x": "fp16*", "K": "i32"})
        | {"options": {"num_warps": 8, "num_stages": 2}},
        r"\d+ columns of tensor memory, and sm_100a allows at most 512",
    ),
}


@pytest.mark.parametrize(("target", "keys", "reason"), LIMITS.values(), ids=LIMITS)
def test_a_variant_over_a_limit_is_dropped_on_a_cache_hit_too(target, keys, reason):
    write_manifest([target], **keys)
    write(".", {"k.hip": "template <int N> __global__ void plain(float* x) { *x = N; }"})
    cold, warm = (run("compile-kernel", "k.yaml", "--out", out).stderr for out in ["cold", "warm"])
    assert re.fullmatch(rf"warning: dropped k \[{target} .*\]: .*{reason}.*\n", cold)
    assert (warm, contents("warm")) == (cold, contents("cold"))
    [variant] = read_variants("cold")
    assert variant["order"] == 1
    assert len(list(Path("cold/images").iterdir())) == 1


def test_a_prebuilt_image_is_checked_too():
    write_manifest(["sm_90a"], source="p.cubin", compiler=None)
    write(".", {"p.cu": 'extern "C" __global__ void __cluster_dims__() k(float* x) {}'})
    run(tool_path("cuda") / "bin/nvcc", "-cubin", "-arch=sm_90a", "p.cu")
    assert "set `num_ctas`" in run("compile-kernel", "k.yaml", "--out", "out", status=1).stderr


def compile_shards():
    for index in range(2):
        run("compile-kernel", "k.yaml", "--out", f"shard{index}", "--shard", f"{index}/2")
    return ["shard0", "shard1"]


def test_shards_drop_the_same_variants_as_one_build():
    write_manifest(["sm_86", "sm_90a"], **sweep("plain<N>", 150000, 1000, shared="N"))
    run("compile-kernel", "k.yaml", "--out", "single")
    run("kiln", "merge", *compile_shards(), "--out", "merged")
    assert contents("merged") == contents("single")
    labels = [variant["label"] for variant in read_variants("merged")]
    assert sorted(labels) == ["sm_86 N=1000", "sm_90a N=1000", "sm_90a N=150000"]


def test_a_target_with_no_variant_left_is_an_error():
    write_manifest(["sm_86", "sm_90a"], **sweep("plain<N>", 150000, 120000, shared="N"))
    single = run("compile-kernel", "k.yaml", "--out", "out", status=1).stderr
    merged = run("kiln", "merge", *compile_shards(), "--out", "out", status=1).stderr
    for message in [single, merged]:
        assert "`k` has no variant that can launch on sm_86" in message
        assert "150000 bytes of shared memory, and sm_86 allows at most 101376" in message
    assert "k.yaml:" in single
    assert not Path("out").exists()


@pytest.mark.gpu
def test_the_register_limit_is_the_drivers():
    write_manifest(["sm_90a"], **sweep("heavy<0>", *range(1024, 0, -32), block=["N"]))
    library = Library("k.yaml", "out")
    variant = read_variants(library.bundle)[0]
    image = library.bundle / "images" / f"{variant['image']['sha256']}.cubin"
    Machine(library, None).run(f"""
        new_context(0);
        CUmodule module;
        CUfunction function;
        int max_threads;
        CU(cuModuleLoad(&module, "{image}"));
        CU(cuModuleGetFunction(&function, module, "{variant["entry"]}"));
        CU(cuFuncGetAttribute(&max_threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function));
        CHECK(max_threads < 1024 && max_threads == {variant["constants"]["N"]});
        static float x[80];
        OK(t_k(kiln_cuda(0), UPLOAD(x)));
        CU(cuCtxSynchronize());
    """)
