"""CUDA sources and prebuilt images give right results on a GPU."""

import shutil
from pathlib import Path

import pytest
import yaml

from support import ROOT, run, tool_path


def features(form):
    """The manifest of `kernels/`, with every kernel reaching the library in one way."""
    shutil.copytree(ROOT / "tests/cfamily/kernels", ".", dirs_exist_ok=True)
    manifest = yaml.safe_load(Path("kernels.yaml").read_text())
    if form in ["ptx", "cubin"]:
        run(tool_path("cuda") / "bin/nvcc", f"-{form}", "-arch=sm_90a", "features.cu")
        del manifest["kernels"]["affine"]
        changes = {"source": f"features.{form}"}
    else:
        changes = {"compiler": form.split()[0], "line_info": "line info" in form}
    for kernel in manifest["kernels"].values():
        kernel.update(changes)
    Path("kernels.yaml").write_text(yaml.safe_dump(manifest, sort_keys=False))


@pytest.mark.gpu
@pytest.mark.parametrize("form", ["nvcc", "nvrtc", "nvrtc with line info", "ptx", "cubin"])
def test_every_feature_runs_right(form):
    features(form)
    run("kiln", "test", "kernels.yaml", "--out", "out", "--no-device", "fail")


def test_every_feature_builds_with_its_cases():
    features("nvrtc")
    run("kiln", "test", "kernels.yaml", "--out", "out", status=77, env={"CUDA_VISIBLE_DEVICES": ""})
    assert Path("out/lib/libsampler.so").is_file()
