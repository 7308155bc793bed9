"""A PyTorch model goes from Python to a C++ program with no manual edit."""

import shutil
import sys
from pathlib import Path

import pytest

from record.helpers import kernels_in, record
from support import ROOT, run, tool_path


@pytest.fixture(autouse=True)
def example(in_a_fresh_folder):
    shutil.copytree(ROOT / "examples/recorded-model", ".", dirs_exist_ok=True)


def make(*arguments):
    return run("make", f"CUDA={tool_path('cuda')}", f"PYTHON={sys.executable}", *arguments)


def test_the_recorded_library_links_with_the_cpp_program():
    record("model.py", "data", out="model.yaml", options=["--save-data", "--target", "sm_90a"])
    kernels = kernels_in("model.yaml")
    assert len(kernels) == 6
    assert all(test["recorded"] for kernel in kernels.values() for test in kernel["tests"])
    assert kernels["linear_kernel"]["tune_by"] == ["M", "N", "K"]

    # One config is enough to link with, and quicker to compile.
    manifest = Path("model.yaml")
    configs = [line for line in manifest.read_text().splitlines(True) if "- {constants" in line]
    manifest.write_text(manifest.read_text().replace("".join(configs), configs[1]))
    run("kiln", "test", manifest, "--out", "out", status=77)
    make("main", "--old-file=out/lib/libmodel.a")
    assert "libpython" not in run("ldd", "main").stdout


@pytest.mark.gpu
def test_the_cpp_program_reproduces_the_models_output():
    assert "all 15360 probabilities match" in make().stdout
    assert "linear_kernel" in Path("tuning.json").read_text()
