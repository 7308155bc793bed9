"""Records real PyTorch programs with no GPU."""

import contextlib
import shutil
from pathlib import Path

import yaml

from support import INSTALLED, run, tool_path

PYTHON = INSTALLED / "record/bin/python"
STAND_IN = Path(__file__).parent / "stand_in"


def packages(prefix):
    return next(prefix.glob("lib/python*/site-packages"))


def record(*command, out="kernels.yaml", options=(), jit=False, triton=None, path=(), **settings):
    """Runs `python COMMAND` under Triton's interpreter, or its JIT over a stand-in driver."""
    tritons = INSTALLED / "triton" / triton if triton else tool_path("python").parent.parent
    folders = [*path, STAND_IN, packages(INSTALLED / "record"), packages(tritons)]
    env = {
        "PYTHONPATH": ":".join(map(str, folders)),
        "TRITON_INTERPRET": None if jit else 1,
        "TRITON_CACHE_DIR": Path("triton-cache").absolute(),
        "OMP_NUM_THREADS": 1,
    }
    return run(
        "kiln", "record", "--out", out, *options, "--", PYTHON, *command, env=env, **settings
    )


def kernels_in(manifest="kernels.yaml"):
    return yaml.safe_load(Path(manifest).read_text())["kernels"]


def record_program(name, folder, *arguments, **settings):
    """Records one of `programs/` in a copy of that folder."""
    shutil.copytree(Path(__file__).parent / "programs", folder, dirs_exist_ok=True)
    with contextlib.chdir(folder):
        return record(name, *arguments, **settings), kernels_in()
