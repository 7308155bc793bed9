"""What a real GPU's JIT launched passes `kiln test` there."""

import sys
from pathlib import Path

import pytest

from record.helpers import kernels_in
from support import ROOT, run


@pytest.mark.gpu
def test_descriptors_large_calls_and_graph_capture():
    program = Path(__file__).parent / "programs/on_gpu.py"
    env = {"PYTHONPATH": ROOT / "examples/tma-matmul", "PYTHONDONTWRITEBYTECODE": 1}
    options = ["--save-data", "--out", "kernels.yaml"]
    done = run("kiln", "record", *options, "--", sys.executable, program, env=env)
    assert "warning:" not in done.stderr
    for kernel in kernels_in().values():
        assert ["recorded" in test for test in kernel["tests"]] == [True, False, False]
    done = run("kiln", "test", "kernels.yaml", "--out", "out", "--no-device", "fail", "--verbose")
    assert "6 passed" in done.stdout + done.stderr
