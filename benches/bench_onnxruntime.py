"""Builds a table of 480 kernels, beside the method of ONNX Runtime's own script."""

import shutil
from pathlib import Path

from measure import side_by_side, speedup
from support import run, tool_path

HERE = Path(__file__).parent


def main(folder):
    shutil.copy(HERE / "workload/group_norm.py", folder)
    command = ["compile-triton", "--script_files", "group_norm.py", "--target", "sm_90a"]
    script = [tool_path("python"), "-B", HERE / "onnxruntime_loop.py"]
    ours, theirs = side_by_side(
        lambda: run("kiln", *command),
        lambda: run(*script, env={"TRITON_CACHE_DIR": folder / "peer"}),
        rounds=1,
    )
    speedup("a table of 480 kernels, cold", ours, "`triton.compile`, objcopy and ar", theirs, "2x")
