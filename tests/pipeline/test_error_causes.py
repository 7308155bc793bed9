"""Errors name their cause, for an untidy @file and for a full TMPDIR."""

import shutil
from pathlib import Path

import pytest

from pipeline import mixed
from pipeline.scale import read_tree, run_kiln, run_with_tmpfs, write_project
from support import run, write

ARGUMENTS = ["build", "kernels.yaml", "--out", "my output"]


@pytest.mark.parametrize("separator", [" \n", "\t\r\n", "\r", "\n \n  ", "\xa0\n", "\n\ufeff"])
def test_whitespace_around_an_argument_is_ignored(separator):
    write_project()
    write(".", {"arguments": (separator.join(ARGUMENTS) + separator).encode()})
    run("kiln", "@arguments")
    run("kiln", "verify", "my output")


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"build\nkernels.yaml\n--out out\n", 'arguments:3: "--out out" is one argument'),
        (b"build kernels.yaml --out out\n", "arguments:1: "),
        (b'build\n"kernels.yaml"\n--out\nout\n', "arguments:2: "),
        (b"# The library\nbuild\n", "arguments:1: "),
        ("build\nkernels.yaml\n\u200b--out\nout".encode(), r'arguments:3: "\u{200b}--out"'),
        ("\n".join(ARGUMENTS).encode("utf-16"), "arguments:1: this is not UTF-8"),
        ("\n".join(ARGUMENTS).encode("utf-16-le"), "arguments:1: this line has a NUL byte"),
    ],
)
def test_a_malformed_line_is_named(content, expected_message):
    write_project()
    write(".", {"arguments": content})
    done = run("kiln", "@arguments", status=None)
    assert done.returncode in (1, 2)
    assert expected_message in done.stderr


@pytest.mark.parametrize(
    ("kernel", "sizes_in_kib"),
    [
        ("with_cc", [4, 12, 16, 24, 32, 48, 64, 96, 160, 256]),
        ("with_nvcc", [8, 24, 256, 1024]),
        ("with_nvrtc", [4, 8, 12, 16, 24]),
        ("with_triton", [16, 160, 176, 192, 256]),
    ],
)
def test_a_full_tmpdir_is_named_or_the_build_is_right(kernel, sizes_in_kib):
    mixed.lay_out()
    run_kiln("build", "--kernel", kernel, out="expected")
    temporary_directory = Path("tmp").absolute()
    command = ["kiln", "build", "kernels.yaml", "--kernel", kernel, "--out", "out", "--no-cache"]
    options = {"env": {"TMPDIR": temporary_directory}, "status": None}
    failure_count = 0
    for size in sizes_in_kib:
        done = run_with_tmpfs("tmp", size << 10, *command, **options)
        if done.returncode == 0:
            assert read_tree("out") == read_tree("expected")
            shutil.rmtree("out")
        else:
            expected = f"error: cannot write temporary files in {temporary_directory}: No space"
            assert done.stderr.startswith(expected), size
            assert not Path("out").exists()
            failure_count += 1
    assert failure_count > 0


def test_a_small_tmpdir_does_not_hide_another_error():
    write_project()
    write(".", {"factor.h": "#error from the header\n"})
    command = ["kiln", "build", "kernels.yaml", "--out", "out"]
    done = run_with_tmpfs(
        "tmp", 1 << 20, *command, env={"TMPDIR": Path("tmp").absolute()}, status=1
    )
    assert "from the header" in done.stderr
