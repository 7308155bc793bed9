"""`kiln toolchain install`. The suite's own compilers come from it, which tests its main path."""

import hashlib
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

from support import ROOT, contents, run, write

PINS = "".join((ROOT / f"src/toolchain/pins/{name}.txt").read_text() for name in ["python", "cuda"])
OFFLINE = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "wheels"}


def install(*arguments, status=0):
    return run("kiln", "toolchain", "install", "tools", *arguments, status=status, env=OFFLINE)


@pytest.mark.parametrize("name", ["env/pyvenv.cfg", "env", "toolchain.yaml"])
def test_what_another_program_made_is_left_alone(name):
    write("tools", {name: "mine"})
    assert "choose another folder" in install(status=1).stderr
    assert contents("tools") == {name: b"mine"}


def test_a_python_that_does_not_fit_is_refused_before_anything_is_written():
    write(".", {"old": "#!/bin/sh\necho 8\n"})
    Path("old").chmod(0o755)
    assert "Python 3.10 to" in install("--python", "./old", status=1).stderr
    assert not Path("tools").exists()


def test_wheels_with_other_content_are_refused():
    Path("wheels").mkdir()
    for pin in [line.split()[0] for line in PINS.splitlines() if "==" in line]:
        name, version = pin.replace("-", "_").split("==")
        with zipfile.ZipFile(f"wheels/{name}-{version}-py3-none-any.whl", "w") as wheel:
            about = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
            wheel.writestr(f"{name}-{version}.dist-info/METADATA", about)
    write("tools", {"notes.txt": "mine"})
    assert "HASHES" in install("--python", sys.executable, status=1).stderr
    assert sorted(path.name for path in Path("tools").iterdir()) == ["env", "notes.txt"]


def test_running_again_keeps_edits_and_adds_what_is_missing():
    receipt = hashlib.sha256(PINS.encode()).hexdigest() + "\n"
    installed = {"kiln-receipt": receipt, "bin/python": "", "cuda/bin/nvcc": ""}
    write("tools/env", installed)
    install()
    file = Path("tools/toolchain.yaml")
    tools = yaml.safe_load(file.read_text())
    assert (tools["python"], tools["cuda"]) == ("env/bin/python", "env/cuda")
    assert Path(tools["cc"]).is_file()

    edited = "cuda: /opt/my-cuda  # newer\nascend: /opt/cann"
    file.write_text(edited)
    install()
    assert file.read_text().startswith(edited + "\n")
    assert yaml.safe_load(file.read_text()) == {**tools, **yaml.safe_load(edited)}
    before = file.stat().st_mtime_ns
    install()
    assert file.stat().st_mtime_ns == before


def test_cuda_12_is_joined_into_one_root_and_kept():
    """With a mock of Python, since the wheels are too large to download in each run."""
    wheels = "tools/env/lib/python3.11/site-packages/nvidia"
    expected = {
        "bin/ptxas": "cuda_nvcc/bin/ptxas",
        "include/cccl/cuda/atomic": "cuda_cccl/include/cuda/atomic",
        "include/crt/common.h": "cuda_nvcc/include/crt/common.h",
        "include/cuda.h": "cuda_runtime/include/cuda.h",
        "lib/libnvrtc.so.12": "cuda_nvrtc/lib/libnvrtc.so.12",
    }
    write(wheels, {name: name for name in [*expected.values(), "cu13/bin/nvcc"]})
    python = """
        #!/bin/sh
        for last; do :; done
        if [ "$2" = -c ]; then echo 11; else cp "$last" requested.txt; fi
    """
    write("tools/env", {"kiln-receipt": "", "bin/pip": "", "bin/python": python})
    Path("tools/env/bin/python").chmod(0o755)
    install("--cuda", "12")
    assert "nvidia-cuda-nvrtc-cu12==" in Path("requested.txt").read_text()
    Path("requested.txt").unlink()
    install()
    assert not Path("requested.txt").exists()
    assert contents("tools/env/cuda") == {name: text.encode() for name, text in expected.items()}

    kernel = "{source: k.cu, args: {}, grid: [1], block: [1]}"
    write(".", {"k.cu": "", "k.yaml": f"name: t\ntargets: [sm_80]\nkernels: {{k: {kernel}}}"})
    arguments = ["k.yaml", "--out", "out", "--toolchain", "tools/toolchain.yaml"]
    assert "`compiler: nvrtc`" in run("compile-kernel", *arguments, status=1).stderr

    install("--cuda", "13")
    assert Path("requested.txt").read_text() == PINS
    assert Path("tools/env/cuda/bin/nvcc").is_file()
