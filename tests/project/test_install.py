"""kernelkiln works when installed away from the checkout."""

import tarfile
from pathlib import Path

import pytest

from support import ROOT, STRICT, run

# Both installs share their compiled dependencies.
CARGO = ["--locked", "--target-dir", ROOT / "target/install-test"]


def from_git():
    return [
        "--git",
        ROOT.as_uri(),
        "--rev",
        run("git", "rev-parse", "HEAD", cwd=ROOT).stdout.strip(),
    ], ROOT


def from_crate():
    run(
        "cargo",
        "package",
        "--no-verify",
        "--allow-dirty",
        "--locked",
        "--target-dir",
        Path.cwd(),
        cwd=ROOT,
    )
    (crate,) = Path("package").glob("*.crate")
    with tarfile.open(crate) as archive:
        archive.extractall("unpacked", filter="data")
    (folder,) = Path("unpacked").iterdir()
    return ["--path", folder], folder


@pytest.mark.parametrize("origin", [from_git, from_crate])
def test_the_installed_tools_run_the_quickstart(origin):
    source, folder = origin()
    run("cargo", "install", "--debug", *CARGO, *source, "--root", "prefix", timeout=1500)
    installed = {path.name for path in Path("prefix/bin").iterdir()}
    assert installed == {path.stem for path in (ROOT / "src/bin").glob("*.rs")}
    quickstart = folder / "examples/quickstart"
    kiln = Path("prefix/bin/kiln").absolute()
    run(
        kiln,
        "test",
        quickstart / "kernels.yaml",
        "--out=out",
        "--target=sm_80,cpu",
        "--backend=cpu",
    )
    library = ["-Iout/include", "out/lib/libquickstart.a", "-ldl", "-lpthread"]
    run("cc", *STRICT, quickstart / "main.c", *library, "-o", "main")
    assert "9.000  19.500  30.500  41.000" in run("./main").stdout
