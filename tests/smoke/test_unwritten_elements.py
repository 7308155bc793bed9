"""Both front ends know exactly which elements a kernel wrote, whatever their values."""

import json
import re
from pathlib import Path

import pytest

from smoke.helpers import array, build, compile_harness, manifest, run_both_front_ends
from support import ROOT, run, write

TARGETS = ["cpu", pytest.param("sm_90a", marks=pytest.mark.gpu)]
SIZES = {"bool": 1, "u8": 1, "i8": 1, "i16": 2, "u32": 4, "i64": 8}
SIZES |= {"fp8e4nv": 1, "fp8e5": 1, "fp16": 2, "bf16": 2, "fp32": 4, "fp64": 8}

# Copies the first `count` elements. Fault 1 skips element 2, and fault 2 copies one too many.
SOURCE = """
    #ifdef __CUDACC__
    extern "C" __global__
    #endif
    void copy(const void* x, void* out, int size, int count) {
      for (int byte = 0; byte < (count + (FAULT == 2)) * size; byte++) {
        if (FAULT != 1 || byte / size != 2) ((char*)out)[byte] = ((const char*)x)[byte];
      }
    }
"""

REFERENCE = """
    import numpy as np

    def inputs(x, T):
        if T == "bool":
            x[2:] = False
        elif x.dtype.kind == "f":
            x[2:] = np.nan
        else:
            x[2:].view("u1")[...] = 0xA5
            x[3:4].view("u1")[...] = 0x5A

    def copy(x, out, count):
        out[:count] = x[:count]
"""


def create_manifest(target, types=SIZES, faults=(0, 1, 2), **keys):
    """Elements 2 and 5 of the input equal the first poison, and element 3 the second."""
    source = "copy.c" if target == "cpu" else "copy.cu"
    write(".", {source: SOURCE, "reference.py": REFERENCE})
    arrays = {"x": array("const T", 6), "out": array("T", 6, role="out")}
    kernel = {
        "source": source,
        "types": {"T": list(types)},
        "args": {**arrays, "size": "i32", "count": "i32"},
        "constants": {"FAULT": list(faults)},
        "grid": [1],
        **({} if target == "cpu" else {"block": [1], "compiler": "nvrtc"}),
        "inputs": "reference.py:inputs",
        "reference": "reference.py:copy",
        "tests": [{"T": name, "size": SIZES[name], "count": 5} for name in types],
    }
    return manifest({"copy": {**kernel, **keys}}, targets=[target])


@pytest.mark.parametrize("target", TARGETS)
def test_a_poison_value_must_be_written_exactly_where_the_reference_writes_it(target):
    # The tolerance would accept an unwritten one-byte element by its value.
    cases = run_both_front_ends(build(create_manifest(target, tolerance={"atol": 200}), "out"))
    assert len(cases) == len(SIZES)
    for failures in cases.values():
        skipped, extra = failures.splitlines()
        assert re.search(r"FAULT=1.*out\[2\] was never written, expected .*; 1 of 6", skipped)
        assert re.search(r"FAULT=2.*out\[5\] is .*reference leaves it unwritten; 1 of 6", extra)


@pytest.mark.parametrize("target", TARGETS)
def test_without_a_reference_an_output_must_be_written_in_full(target):
    types = ["u8", "i16", "fp8e5"]
    tests = [{"T": name, "size": SIZES[name], "count": 6} for name in types]
    path = create_manifest(target, types, faults=(0, 1), reference=None, tests=tests)
    cases = run_both_front_ends(build(path, "out"))
    assert len(cases) == len(types)
    for failures in cases.values():
        assert re.fullmatch(r"variant `.*FAULT=1`: out\[2\] was never written, while .*", failures)


def test_a_kernel_may_write_the_nan_that_is_the_poison_and_may_not_read_its_output():
    source = """
        #include <string.h>
        void fill(float* out, unsigned char* bits) {
          memset(out, 0xff, sizeof *out);
          out[1] = 1;
          *bits = FAULT ? *bits | 0x05 : 0xa5;
        }
    """
    reference = "def fill(out, bits): out[...], bits[...] = (float('nan'), 1), 0xA5"
    write(".", {"fill.c": source, "reference.py": reference})
    kernel = {
        "source": "fill.c",
        "args": {"out": array("fp32", 2, role="out"), "bits": array("u8", 1, role="out")},
        "constants": {"FAULT": [0, 1]},
        "grid": [1],
        "reference": "reference.py:fill",
        "tests": [{}],
    }
    out = build(manifest({"fill": kernel}), "out")
    assert run_both_front_ends(
        out, "-fsanitize=address,undefined", "-fno-sanitize-recover=all"
    ) == {"fill": "variant `cpu FAULT=1`: bits[0] is 95, expected 165; 1 of 1 elements wrong"}


def test_cases_written_by_0_1_0_still_run():
    stored = ROOT / "tests/data/stored/0.1.0/cases"
    out = build(create_manifest("cpu", ["u8", "fp32"]), "out")
    # The library's digest depends on the host's C compiler.
    digest = (out / "tests/cases.txt").read_text().split("\ncases ")[1].split()[1]
    text = re.sub(r"(?<=\ncases 1 )\w+", digest, (stored / "cases.txt").read_text())
    write(out / "tests", {"cases.txt": text})
    write(out / "tests/data", {path.name: path.read_bytes() for path in stored.glob("data/*")})
    byte_failures, float_failures = run_both_front_ends(out).values()
    # Format 1 does not say which integers the reference filled.
    assert byte_failures == ""
    assert re.findall(r"FAULT=(\d)`: out\[(\d)\]", float_failures) == [("1", "2"), ("2", "5")]


@pytest.mark.gpu
def test_both_front_ends_measure_the_duration_of_a_gpu_kernel():
    source = """
        extern "C" __global__ void spin(int* out) {
          unsigned long long start, now;
          asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
          do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
          while (now - start < MICROSECONDS * 1000);
          *out += 1;
        }
    """
    write(".", {"spin.cu": source, "reference.py": "def spin(out): out += 1"})
    kernel = {
        "source": "spin.cu",
        "compiler": "nvrtc",
        "args": {"out": array("i32", 1)},
        "constants": {"MICROSECONDS": [2000, 500]},
        "grid": [1],
        "block": [1],
        "reference": "reference.py:spin",
        "tests": [{}],
    }
    out = build(manifest({"spin": kernel}, targets=["sm_90a"]), "out")
    harness = compile_harness(out)
    for options in (["--repeat", 5], ["--repeat", 3, "--min-repeat-ms", 10]):
        run("smoke-run", out, "--json", "times.json", "--tune", "tuning.json", *options)
        [case] = json.loads(Path("times.json").read_text())["cases"]
        medians = [1e6 * variant["median_seconds"] for variant in case["variants"]]
        assert medians == pytest.approx([500, 2000], rel=0.2)
        printed = run(harness, "--variant", "all", *options).stdout
        medians = [float(median) for median in re.findall(r"median (\S+) us", printed)]
        assert medians == pytest.approx([2000, 500], rel=0.2)
    [pick] = json.loads(Path("tuning.json").read_text())["picks"]
    assert pick["variants"] == ["sm_90a MICROSECONDS=500"] and pick["arch"] == "sm_90"
