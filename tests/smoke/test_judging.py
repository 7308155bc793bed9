"""What passes with default tolerances, and what is checked when there is no reference."""

import re

from smoke.helpers import array, build, compile_harness, manifest, results, run_both_front_ends
from support import run, write


def verdicts(kernels, *options):
    path = manifest(kernels)
    done = run("kiln", "test", path, "--out", "out", "--junit", "r.xml", *options, status=None)
    assert done.returncode in (0, 1) and "cases failed" in done.stderr, done.stderr
    return {name.split()[0]: failure for name, failure in results("r.xml").items()}, done.stdout


def test_default_tolerances_follow_the_size_of_the_values():
    source = """
        #include <math.h>
        #include <stdint.h>
        #include <string.h>

        static float widen(uint16_t bits) {
          uint32_t wide = (uint32_t)bits << 16;
          float value;
          return memcpy(&value, &wide, 4), value;
        }

        static uint16_t truncated(float value) {
          uint32_t wide;
          return memcpy(&wide, &value, 4), wide >> 16;
        }

        void dots(const void* a, const void* b, void* out, int rows, int k) {
          for (int row = 0; row < rows; row++) {
            float sum = 0;
            for (int i = 4 * FAULT; i < k; i++)
              sum += widen(((const uint16_t*)a)[row * k + i]) * widen(((const uint16_t*)b)[i]);
            ((uint16_t*)out)[row] = truncated(sum);
          }
        }

        void softmax(const float* x, float* out, int n) {
          float sum = 0;
          for (int i = 0; i < n; i++) sum += expf(x[i]);
          for (int i = 0; i < n; i++) out[i] = FAULT && i == 9 ? 0 : expf(x[i]) / sum;
        }
    """
    references = """
        import numpy as np

        def dots(a, b, out):
            out[...] = a @ b

        def softmax(x, out):
            out[...] = np.exp(x) / np.exp(x).sum()
    """
    write(".", {"kernels.c": source, "reference.py": references})
    common = {"source": "kernels.c", "constants": {"FAULT": [0, 1]}, "grid": [1]}
    dots = {"a": array("const bf16", "rows", "k"), "b": array("const bf16", "k")}
    softmax = {"x": array("const fp32", "n"), "out": array("fp32", "n", role="out"), "n": "i32"}
    kernels = {
        "dots": {
            "args": {**dots, "out": array("bf16", "rows", role="out"), "rows": "i32", "k": "i32"},
            "tests": [{"rows": 2000, "k": 512}],
        },
        "softmax": {"args": softmax, "tests": [{"n": 100_000}]},
    }
    cases, _ = verdicts(
        {
            name: {**common, **keys, "reference": f"reference.py:{name}"}
            for name, keys in kernels.items()
        }
    )
    assert all("FAULT=1" in failure and "FAULT=0" not in failure for failure in cases.values())
    assert "out[9] is 0.0" in cases["softmax"]


def test_an_error_equal_to_the_tolerance_passes_and_the_next_value_fails():
    source = "#include <string.h>\nvoid clear(void* out, int size) { memset(out, 0, 1000 * size); }"
    reference = "def clear(out, index, step, ulp): out[...] = 0.5; out[index] = 1 + step * ulp"
    write(".", {"clear.c": source, "reference.py": reference})
    types = {"fp8e4nv": (1, 3), "fp16": (2, 10), "bf16": (2, 7), "fp32": (4, 23), "fp64": (8, 52)}
    kernel = {
        "source": "clear.c",
        "types": {"T": list(types)},
        "args": {"out": array("T", 1000, role="out"), "size": "i32"},
        "host_args": {"index": "i32", "step": "i32", "ulp": "fp64"},
        "grid": [1],
        "reference": "reference.py:clear",
        "tolerance": {"rtol": 0.25, "atol": 0.75},
        "tests": [
            {"T": name, "step": step, "index": index, "size": size, "ulp": 2.0**-mantissa_bits}
            for name, (size, mantissa_bits) in types.items()
            for step, index in [(0, 256), (1, 256), (1, 999)]
        ],
    }
    failures = run_both_front_ends(build(manifest({"clear": kernel}), "out"), "-O2").values()
    elements = [re.findall(r"out\[(\d+)\].*; 1 of 1000", failure) for failure in failures]
    assert elements == [[], ["256"], ["999"]] * len(types)
    assert list(failures)[::3] == [""] * len(types)


def masking(fill, fault):
    """A kernel that fills every other element, and whose second variant has this fault."""
    source = f"""
        void mask(const float* x, float* out, float fill, int n) {{
          for (int i = 0; i < n; i++) {{
            if (FAULT && {fault}) continue;
            out[i] = i % 2 ? fill : x[i];
          }}
        }}
    """
    reference = "def mask(x, out, fill): out[...] = x; out[1::2] = fill"
    write(".", {"mask.c": source, "reference.py": reference})
    arrays = {"x": array("const fp32", "n"), "out": array("fp32", "n", role="out")}
    return {
        "source": "mask.c",
        "args": {**arrays, "fill": "fp32", "n": "i32"},
        "constants": {"FAULT": [0, 1]},
        "grid": [1],
        "reference": "reference.py:mask",
        "tests": [{"fill": fill, "n": 100}],
    }


def test_a_huge_fill_value_does_not_widen_the_tolerance():
    cases, _ = verdicts({"mask": masking(-1e9, fault="i == 4 && (out[i] = 77)")})
    assert cases["mask"].startswith("variant `cpu FAULT=1`: out[4] is 77.0")


def test_an_unwritten_element_does_not_pass_for_an_expected_nan():
    cases, _ = verdicts({"mask": masking(float("nan"), fault="i == 5")})
    assert cases["mask"].startswith("variant `cpu FAULT=1`: out[5] was never written")
    printed = run(compile_harness("out"), "--variant", "all", status=1).stdout
    assert "out[5] was never written, expected NaN" in printed and "1 passed, 1 failed" in printed


def test_without_a_reference_writes_and_agreement_are_checked_and_the_report_says_so():
    source = """
        void count(unsigned char* out, int n) {
          for (int i = 0; i < n - (MODE == 2); i++) out[i] = i + (MODE == 3 && i == 7);
        }
    """
    write(".", {"count.c": source})

    def kernel(*modes, **keys):
        args = {"out": array("u8", "n", role="out"), "n": "i32"}
        named = {"source": "count.c", "entry": "count", "args": args, "grid": [1]}
        return {**named, "constants": {"MODE": list(modes)}, "tests": [{"n": 256}], **keys}

    cases, printed = verdicts(
        {
            "agrees": kernel(0, 1),
            "misses": kernel(2),
            "differs": kernel(0, 3),
            "within_atol": kernel(0, 3, tolerance={"atol": 1}),
            "narrow": kernel(0, 1, when="n <= 1000 * MODE"),
            "unfit": kernel(0, when="n < 5 - sm_count"),
            "untested": kernel(1, tests=[]),
        }
    )
    # One of the 256 right values equals the poison.
    assert cases["agrees"] == cases["within_atol"] == cases["narrow"] == ""
    assert "out[255] was never written; 1 of 256" in cases["misses"]
    assert "MODE=3`: out[7] is 8, while `cpu MODE=0` gives 7" in cases["differs"]
    assert "n < 5" in cases["unfit"]
    unchecked, unreached = printed.split("note: no expected values")[1].split("no case reached")
    assert "`out` of agrees" in unchecked
    listed = [line.strip() for line in unreached.splitlines() if line.startswith("  ")]
    assert listed == ["narrow: cpu MODE=0", "unfit: cpu MODE=0", "untested: cpu MODE=1"]


def test_a_case_is_given_up_after_two_hangs():
    write(".", {"wait.c": "#include <unistd.h>\nvoid stuck(int n) { sleep(n + ID); }"})
    kernel = {"source": "wait.c", "args": {"n": "i32"}, "grid": [1], "tests": [{"n": 1000}]}
    cases, _ = verdicts({"stuck": {**kernel, "constants": {"ID": [0, 1, 2]}}}, "--timeout", 0.2)
    assert cases["stuck"].count("it hung") == 2 and "other variants were not run" in cases["stuck"]


def test_working_memory_is_guarded_but_not_compared():
    source = """
        void sum(int* lock, int* partial, int* out, int threads) {
          *lock = ID, *out = 3, partial[threads - 1] = ID;
          if (ID == 2) lock[1] = 0;
        }
    """
    write(".", {"sum.c": source, "reference.py": "def total(out): out[...] = 3"})
    args = {
        "lock": array("i32", 1),
        "partial": array("i32", "sm_count", role="out"),
        "out": array("i32", 1, role="out"),
        "threads": {"type": "i32", "value": "sm_count"},
    }
    kernel = {"source": "sum.c", "args": args, "grid": [1], "reference": "reference.py:total"}
    cases, printed = verdicts({"sum": {**kernel, "constants": {"ID": [0, 1, 2]}, "tests": [{}]}})
    assert cases["sum"].splitlines() == [
        "variant `cpu ID=2`: lock was written past its end: 0 at offset 1"
    ]
    assert "`lock` of sum\n  `partial` of sum" in printed.split("note: not compared")[1]
