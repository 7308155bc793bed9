"""A test that would check nothing fails."""

import re

import pytest

from smoke.helpers import array, build, compile_harness, manifest, run_both_front_ends
from support import run, write

EMPTY_KERNEL = "void f(const void* x, void* out, void* extra, int n) {}"


def create_manifest(reference, element="fp32", role="out", source=EMPTY_KERNEL, **keys):
    write(".", {"f.c": source, "reference.py": reference})
    role_keys = {} if role == "in_out" else {"role": role}
    outputs = {name: array(element, "n", **role_keys) for name in ("out", "extra")}
    kernel = {
        "source": "f.c",
        "args": {"x": array(f"const {element}", "n"), **outputs, "n": "i32"},
        "grid": [1],
        "reference": "reference.py:f",
        "tests": [{"n": 8}],
    }
    return manifest({"f": {**kernel, **keys}})


def get_generation_error(path):
    run("compile-kernel", path, "--out", "bundle")
    return run("gen-harness", "bundle", "--out", "tests", status=1).stderr


@pytest.mark.parametrize("role", ["out", "zeroed", "in_out"])
@pytest.mark.parametrize(
    ("element", "body"), [("fp32", "out = x"), ("u8", "pass"), ("bool", "return x")]
)
def test_a_reference_that_writes_no_output_fails(role, element, body):
    error = get_generation_error(create_manifest(f"def f(x, out): {body}", element, role))
    assert "reference.py:1: `f` filled no output" in error and "`out[...] = result`" in error


@pytest.mark.parametrize(
    ("role", "body", "message"),
    [
        ("out", "out += x", "filled no output"),
        ("out", "out[...] = x; extra = 2 * x", "rebinds `extra`"),
        ("zeroed", "out[...] = x; extra = extra + x", "rebinds `extra`"),
        ("zeroed", "out[...] = 0 * abs(x)", "changes no compared output in any test of `f`"),
        ("zeroed", "out[...] = -0.0", "changes no compared output in any test of `f`"),
        ("in_out", "out *= 1 + 1e-12", "changes no compared output in any test of `f`"),
    ],
)
def test_a_reference_that_an_incomplete_kernel_would_satisfy_fails(role, body, message):
    reference = f"def f(x, out, extra): {body}"
    assert message in get_generation_error(create_manifest(reference, role=role))


def test_one_of_several_tests_may_leave_its_outputs_unchanged():
    source = "void f(const void* x, float* out, void* extra, int n) { *out *= n; }"
    reference = "def f(out, extra, n): out[:1] *= n"
    path = create_manifest(reference, role="in_out", source=source, tests=[{"n": 1}, {"n": 2}])
    assert run_both_front_ends(build(path, "out")) == {"f n=1": "", "f n=2": ""}


def test_a_function_whose_tests_all_have_empty_outputs_fails():
    out = build(create_manifest("def f(x, out): out[...] = x", tests=[{"n": 0}]), "out")
    for command in (["smoke-run", out], [compile_harness(out)]):
        assert "has only empty outputs" in run(*command, status=1).stdout


def test_a_change_that_is_within_the_tolerance_fails():
    reference = "def f(out): out *= 1 + 1e-6"
    out = build(create_manifest(reference, role="in_out"), "out")
    for command in (["smoke-run", out], [compile_harness(out)]):
        assert "change is within the tolerance" in run(*command, status=1).stdout
    source = EMPTY_KERNEL.replace("{}", "{ while (n--) ((float*)out)[n] *= 1 + 1e-6; }")
    path = create_manifest(reference, role="in_out", source=source, tolerance={"rtol": 2e-7})
    assert run_both_front_ends(build(path, "out")) == {"f n=8": ""}


def test_a_kernel_that_exits_with_status_0_fails():
    source = "#include <stdlib.h>\n" + EMPTY_KERNEL.replace("{}", "{ exit(0); }")
    out = build(create_manifest("def f(x, out): out[...] = x", source=source), "out")
    assert "FAILED" in run("smoke-run", out, status=1).stdout
    assert "the kernel exited" in run(compile_harness(out), status=1).stderr


@pytest.mark.parametrize(
    ("keys", "test", "message"),
    [
        ({"requires": ["n % 2 == 0"]}, {"n": 3}, "every call needs n % 2 == 0"),
        ({"when": "x != null"}, {"n": 3, "x": None}, "needs x != null"),
        ({"when": "8 // n > 0"}, {"n": 0}, "it divides by zero"),
        (
            {"constants": {"LIMIT": [4, 8]}, "when": "n <= LIMIT and x != out"},
            {"n": 9},
            "`sm_90 LIMIT=4` and 1 more need n <= LIMIT",
        ),
    ],
)
def test_a_test_that_no_variant_serves_fails_without_a_device(keys, test, message):
    write(".", {"f.cu": 'extern "C" __global__ void f(const float* x, float* out, int n) {}'})
    args = {"x": array("const fp32", "n"), "out": array("fp32", "n"), "n": "i32"}
    kernel = {"source": "f.cu", "compiler": "nvrtc", "args": args, "grid": [1], "block": [1]}
    path = manifest({"f": {**kernel, **keys, "tests": [{"n": 2}, test]}}, targets=["sm_90"])
    error = run("kiln", "test", path, "--out", "out", status=1).stderr
    assert "test 2 of `f`" in error and "no variant serves" in error and message in error


def test_both_front_ends_reject_corrupt_cases():
    source = "void f(const float* x, float* out, void* extra, int n) { *out = *x; }"
    reference = "def f(x, out, extra): out[0] = x[0]"
    # The data files' sizes cover both cases of SHA-256's padding.
    tests = [{"n": n} for n in (2, 13, 14, 16, 55, 56)]
    out = build(create_manifest(reference, source=source, tests=tests), "out")
    commands = (["smoke-run", out], [compile_harness(out)])
    for command in commands:
        run(*command)
    cases = out / "tests/cases.txt"
    text = cases.read_text()
    for pattern, replacement, message in [
        (r" - -\n", " - inf\n", "cases.txt:5: the file is corrupt: expected a finite tolerance"),
        (r" - -\n", " nan -\n", "expected a finite tolerance"),
        (r" 6\n", " 0\n", "expected the end of the file"),
        (r" 6\n", " 7\n", "expected more text"),
        (r"case 0 4", "case 0 3", "the arguments of one of the library's functions"),
        (r"out fp32 1 2 1", "out fp32 1 3 1", "does not match its hash or its array's size"),
        (r"out fp32 1 2 1", f"out fp32 1 {2**62} 4", "expected a smaller array"),
        (r"\ncases 2", "\ncases 3", "upgrade kernelkiln"),
    ]:
        cases.write_text(re.sub(pattern, replacement, text, count=1))
        for command in commands:
            done = run(*command, status=1)
            assert message in done.stdout + done.stderr
    cases.write_text(text)
    data = min((out / "tests/data").iterdir())
    data.write_bytes(bytes(byte ^ 1 for byte in data.read_bytes()))
    for command in commands:
        done = run(*command, status=1)
        assert "does not match its hash" in done.stdout + done.stderr
