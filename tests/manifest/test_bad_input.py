import resource
from pathlib import Path

import pytest

from manifest.sample import MANIFEST, compile_manifest, edited
from support import run

GRID = '    grid: ["min(cdiv(n, BLOCK), 1)"]'
DOUBLING = ", ".join(f"v{i + 1}: {{type: i64, value: v{i} + v{i}}}" for i in range(60))

# What is replaced, by what, the line that the error shows, and what it says.
FAULTS = [
    ("grid:", "gird:", 12, "did you mean `grid`?"),
    ("role: out", "rol: out", 8, "did you mean `role`?"),
    ("role: out", "role: output", 8, "unknown role `output`"),
    ("by: fp32", "n: i32", 10, "duplicate mapping key `n`"),
    ("by: fp32", "by: *fp32", 9, 'quote it as "*fp32"'),
    ("by: fp32", "by: fp23", 9, "did you mean `fp32`?"),
    ("by: fp32", "by:", 9, "`by` has no type"),
    ("      by: fp32", "\tby: fp32", 9, "spaces, not tabs"),
    ("name: demo", "name:\xa0demo", 2, "line 1 has a no-break space"),
    ("name: demo", "```yaml\nname: demo", 1, "Markdown fence"),
    ("role: out", "role:out", 8, "put a space after the colon"),
    ("cdiv(n, BLOCK)", "cdiv(n, BLOKC)", 12, "did you mean `BLOCK`?"),
    ("cdiv(n, BLOCK)", "cdvi(n, BLOCK)", 12, "did you mean `cdiv`?"),
    ("cdiv(n, BLOCK)", "cdiv(n, by)", 12, "`by` is not an integer"),
    ("cdiv(n, BLOCK)", "n && 1", 12, "write `and`"),
    ("cdiv(n, BLOCK)", "n / (BLOCK - 64)", 12, "with BLOCK = 64: it divides by zero"),
    ("cdiv(n, BLOCK)", "BLOCK * 9223372036854775807", 12, "overflows"),
    (GRID, "    grid: [1, 1, 1, 1]", 12, "4 axes"),
    (GRID, "    grid: (n, 1)", 12, "as a list"),
    ("n: 3", "n:3", 15, "space after the colon"),
    ("n: 3", "n: 0100", 15, "no leading zero"),
    (GRID, "    grid: [-1]", 12, "at least 0"),
    (GRID, "    block: [32]", 12, "`block` is for CUDA"),
    (GRID, "    aligned: [by]", 12, "no pointer or integer argument"),
    (GRID, "    when: BLOCK < 0", 4, "has no variant for cpu"),
    (GRID, "    host_args: {a: {type: i32, value: a + 1}}", 12, "cycle"),
    (GRID, "    host_args: {a: {type: i32, value: min(n, 1)}}", 12, "quote an expression"),
    (GRID, f"    host_args: {{v0: i64, {DOUBLING}}}", 12, "expands to over"),
    (GRID, "    host_args: {n: i32}", 12, "already an argument"),
    (GRID, "    host_args: {sm_count: i32}", 12, "meaning of its own"),
    (GRID, "    includes: [nowhere]", 12, "no folder"),
    (GRID, "    tolerance: {rtol: -1}", 12, "no tolerance"),
    ("[cpu]", "[sm90x]", 2, "unknown target `sm90x`"),
    ("[cpu]", "[sm_90]", 4, "has no variant for sm_90"),
    ("name: demo", "name: my-lib", 1, "cannot be a name in C"),
    ("scale.c", "missing.c", 5, "there is no file missing.c"),
    ("scale.c", "src\\scale.c", 5, "write paths with `/`"),
    ("scale.c", "scale.f90", 5, "no compiler takes"),
    ("reference.py:scale", "reference.py", 13, "file.py:function"),
    ("const fp32*, shape: [n]", "const fp32*, role: out", 7, "is const"),
    ("shape: [n]}", "shape: [n], strides: [1, 1]}", 7, "the shape has 1"),
    ("by: fp32", "by: {type: fp32, shape: [1]}", 9, "`shape` does not apply"),
    ("n: i32", "n: {type: i32, specialize: [4294967296]}", 10, "does not fit in i32"),
    ("[64]", "[]", 11, "is empty"),
    ("BLOCK: [64]", "BLOCK: 64, n: 1", 11, "both a constant and an argument"),
    ("n: 3, ", "", 15, "no value for `n`"),
    ("n: 3", "m: 3", 15, "takes no argument `m`"),
    ("n: 3", "n: 2.5", 15, "a whole number"),
    ("n: 3", "n: -3", 15, "it comes to -3"),
    ("1.0e-5", '"0,5"', 15, "a number"),
    ("const fp32*, shape: [n]", "const fp32*", 15, "cannot size `x`"),
]


@pytest.mark.parametrize(("old", "new", "line", "message"), FAULTS, ids=[f[3] for f in FAULTS])
def test_one_message_shows_the_place_the_cause_and_a_remedy(old, new, line, message):
    printed = compile_manifest(edited(old, new), status=1).stderr
    assert f"kernels.yaml:{line}:" in printed
    assert message in printed
    assert printed.count("error:") == printed.count("help:") == 1
    assert not Path("bundle").exists()


def test_a_shape_cannot_depend_on_the_variant():
    text = edited("[64]", "[64, 128]").replace("shape: [n]}", "shape: [BLOCK]}")
    assert "`BLOCK` differs between variants" in compile_manifest(text, status=1).stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "needs `name`"),
        (MANIFEST.encode("utf-16"), "save the file as UTF-8"),
        ((MANIFEST + "# caf\xe9\n").encode("latin-1"), "kernels.yaml:16: this is not UTF-8"),
        (b"#" * (17 << 20), "over the limit of 16 MiB"),
        (b"a: " + b"[" * 100 + b"]" * 100, "the limits are 32 levels"),
    ],
    ids=["empty", "utf-16", "latin-1", "huge", "deep"],
)
def test_a_file_that_is_no_manifest(text, message):
    assert message in compile_manifest(text, status=1).stderr


def test_aliases_that_multiply_are_stopped():
    levels = "".join(f"x-{i + 1}: &a{i + 1} [{f'*a{i}, ' * 10}]\n" for i in range(12))
    assert "limit" in compile_manifest("x-0: &a0 1\n" + levels + MANIFEST, status=1).stderr


def test_a_sweep_of_a_billion_variants_is_refused_in_little_memory():
    sweep = ", ".join(f"C{axis}: {list(range(10))}" for axis in range(9))
    compile_manifest(edited("BLOCK: [64]", f"BLOCK: 64, {sweep}"), status=1)

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (32 << 20, 32 << 20))

    done = run("compile-kernel", "kernels.yaml", "--out", "bundle", status=1, preexec_fn=cap)
    assert "1000000000 variants or more, and the limit is 200000" in done.stderr


def test_an_unknown_kernel_on_the_command_line():
    assert "did you mean `scale`?" in compile_manifest(MANIFEST, "--kernel=scael", status=1).stderr
