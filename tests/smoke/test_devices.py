"""Which devices are used, and the CUDA and HIP paths on stand-in drivers, which run no kernel."""

import json
import struct
from pathlib import Path

import pytest

from drivers import StandIn
from smoke.helpers import array, build, compile_harness, manifest, results
from support import WORKLOAD, run, write

GPU_SOURCE = """
    __constant__ float table[4];
    extern "C" __global__ void add(float* x, float amount, int n) {
      if (threadIdx.x < n) x[threadIdx.x] += amount + table[ID];
    }
"""
CPU_SOURCE = "void add(float* x, float amount, int n) { while (n--) x[n] += amount; }"
NO_GPU = {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "-1"}
MACHINES = {"cuda": {"cuda": ["8.6=Small GPU"]}, "hip": {"hip": ["gfx90a=Small GPU"]}}


def gpu_kernel(**keys):
    return {
        "source": {"cuda": "add.cu", "hip": "add.hip"},
        "entry": "add",
        "args": {"x": array("fp32", "n"), "amount": "fp32", "n": "i32"},
        "host_args": {"values": array("const fp32", 4, symbol="table")},
        "constants": {"ID": [0, 1]},
        "compiler": "nvrtc",
        "grid": [1],
        "block": [32],
        "tests": [{"amount": 0.125, "n": 5}],
        **keys,
    }


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("devices")
    hip = f"#include <hip/hip_runtime.h>\n{GPU_SOURCE}"
    write(folder, {"add.cu": GPU_SOURCE, "add.hip": hip, "add.c": CPU_SOURCE})
    on_cpu = gpu_kernel(source="add.c", targets=["cpu"], host_args=None, compiler=None, block=None)
    kernels = {"gpu": gpu_kernel(targets=["sm_80", "gfx90a"], tune_by=["sm_count"]), "host": on_cpu}
    out = build(manifest(kernels, folder, ["sm_80", "gfx90a", "cpu"]), folder / "out")
    compile_harness(out)
    return out


@pytest.mark.parametrize("machine", [None, {"cuda": [], "hip": []}, {"cuda": ["12.0"]}])
def test_without_a_usable_gpu_the_cpu_cases_run_and_the_status_says_skipped(out, machine):
    env = StandIn(**machine).env if machine else NO_GPU
    done = run("smoke-run", out, "--junit", "report.xml", status=77, env=env)
    assert "no usable GPU" in done.stderr and "CPU cases passed" in done.stderr
    assert "1 passed, 0 failed on cpu" in done.stdout
    assert results("report.xml") == {"host amount=0.125 n=5": "", "gpu amount=0.125 n=5": None}
    run("smoke-run", out, "--no-device", "fail", status=1, env=env)
    run("smoke-run", out, "--backend", "cpu", "--no-device", "fail", env=env)
    run("smoke-run", out, "--backend", "cuda", "--tune", "t.json", status=77, env=env)
    assert not Path("t.json").exists()
    run(out / "tests/harness", status=77, env=env)
    run(out / "tests/harness", "--backend", "cpu", env=env)


@pytest.mark.parametrize("backend", MACHINES)
def test_every_variant_and_the_dispatcher_reach_the_driver(out, backend):
    for command, launches in [(["smoke-run", out], 3), ([out / "tests/harness"], 1)]:
        driver = StandIn(**MACHINES[backend])
        run(*command, env={**NO_GPU, **driver.env})
        params = [call["params"] for call in driver.calls("launch")]
        assert [sent[1:3] for sent in params] == [[struct.pack("f", 0.125), b"\5\0\0\0"]] * launches
        assert int.from_bytes(params[0][0], "little") % 16 == 0


def test_a_toolkits_stub_does_not_hide_the_driver(out):
    stub = "int cuInit(void) { return 34; } int cuGetErrorString(void) { return 34; }"
    write(".", {"stubs/stub.c": stub})
    run("cc", "-shared", "-Wl,-soname,libcuda.so.1", "stubs/stub.c", "-o", "stubs/libcuda.so")
    driver = StandIn(**MACHINES["cuda"])
    folders = f"{Path('stubs').absolute()}:{driver.env['LD_LIBRARY_PATH']}"
    run("smoke-run", out, "--backend", "cuda", env={**driver.env, "LD_LIBRARY_PATH": folders})
    assert len(driver.calls("launch")) == 3


@pytest.mark.parametrize(("backend", "arch"), [("cuda", "sm_86"), ("hip", "gfx90a")])
def test_tuning_and_timing_name_the_device(out, backend, arch):
    env = StandIn(**MACHINES[backend]).env
    files = ["--tune", "tuning.json", "--json", "times.json", "--repeat", 1]
    run("smoke-run", out, "--backend", backend, *files, env=env)
    [pick] = json.loads(Path("tuning.json").read_text())["picks"]
    assert (pick["device"], pick["arch"], len(pick["variants"])) == ("Small GPU", arch, 1)
    assert pick["bucket"][0] > 100
    assert len(json.loads(Path("times.json").read_text())["cases"][0]["variants"]) == 2
    run("gen-header", out / "bundle", "--out", "header", "--tuning", "tuning.json")
    timed = run(out / "tests/harness", "--backend", backend, "--repeat", 1, env=env)
    assert "median" in timed.stdout


@pytest.mark.parametrize(
    ("backend", "call", "message"),
    [
        ("cuda", "cuStreamSynchronize", "the kernel crashed"),
        ("cuda", "cuMemAlloc_v2", "cannot prepare `x`: cannot allocate"),
        ("hip", "hipModuleLaunchKernel", "hipModuleLaunchKernel"),
    ],
)
def test_a_driver_error_fails_the_case(out, backend, call, message):
    env = {**NO_GPU, **StandIn(**MACHINES[backend], failing=call).env}
    printed = run("smoke-run", out, status=1, env=env).stdout
    assert message in printed and "1 passed, 1 failed" in printed
    run(out / "tests/harness", status=1, env=env)


@pytest.mark.parametrize(
    ("target", "axis", "shared", "kept"),
    [
        ("sm_80", 0, 0, [1]),
        ("sm_80", 1, 0, [0, 1]),
        ("sm_80", 0, 120_000, [0, 1]),
        ("sm_90a", 0, 120_000, [1]),
    ],
)
def test_pruning_keeps_what_a_taller_grid_or_a_smaller_device_needs(target, axis, shared, kept):
    kernel = gpu_kernel(
        source="add.cu",
        constants={"ID": [0, 1, 2]},
        grid=[1] * axis + ["cdiv(n, 32 if ID == 1 else 64)"],
        shared=f"{shared} if ID == 1 else 0",
    )
    assert kept_by_pruning(kernel, target, winner=1) == kept


def test_pruning_hands_no_call_to_a_loser_with_a_taller_grid():
    kernel = gpu_kernel(
        source="add.cu",
        constants={"ID": [0, 1, 2, 3]},
        when="n % (1 if ID == 1 else 2) == 0",
        grid=[1, "cdiv(n, 32 if ID == 1 else 64)"],
    )
    # Variant 1 stays for odd sizes, and without variant 0 it would get the untuned even ones too.
    assert kept_by_pruning(kernel, "sm_80", winner=2) == [0, 1, 2]


def kept_by_pruning(kernel, target, winner):
    pick = {"function": "add", "device": "GPU", "arch": target[:5], "tune_by": [], "bucket": []}
    tuning = {"format": 1, "picks": [{**pick, "variants": [f"{target} ID={winner}"]}]}
    write(".", {"add.cu": GPU_SOURCE, "tuning.json": json.dumps(tuning)})
    path = manifest({"add": kernel}, targets=[target])
    run("kiln", "build", path, "--out", "out", "--tuning", "tuning.json", "--prune")
    [function] = json.loads(Path("out/bundle/index.json").read_text())["functions"]
    return [variant["constants"]["ID"] for variant in function["variants"]]


@pytest.mark.gpu
def test_a_constant_symbol_gets_its_data():
    reference = "def add(x, amount, values, ID): x += amount + values[ID]"
    write(".", {"add.cu": GPU_SOURCE, "reference.py": reference})
    kernel = gpu_kernel(source="add.cu", constants={"ID": 2}, reference="reference.py:add")
    run("kiln", "test", manifest({"add": kernel}, targets=["sm_90a"]), "--out", "out")


@pytest.mark.gpu
@pytest.mark.parametrize(("name", "cases"), [("layers", 30), ("pointwise", 9)])
def test_the_workload_passes(name, cases):
    run("kiln", "test", WORKLOAD / f"{name}.yaml", "--out", "out", "--junit", "report.xml")
    assert list(results("report.xml").values()) == [""] * cases
    assert f"{cases} passed, 0 failed" in run(compile_harness("out"), "--bench").stdout
