"""Slow: builds kernelkiln itself."""

from nix_rules.helpers import Nix
from support import ROOT, run


def test_the_package_builds_from_source(tmp_path):
    run("cargo", "vendor", "--locked", tmp_path / "crates", cwd=ROOT)
    rust = run("rustc", "--print", "sysroot").stdout.strip()
    nix = Nix(tmp_path, rust=rust, crates=tmp_path / "crates")
    package = nix.build(f"path:{nix.kernelkiln}", uses_kernelkiln=False, timeout=1800)
    binaries = sorted(source.stem for source in (ROOT / "src/bin").iterdir())
    assert sorted(path.name for path in (package / "bin").iterdir()) == binaries
    manifest = ROOT / "examples/nix/kernels/kernels.yaml"
    run(str(package / "bin/kiln"), "test", manifest, "--target", "cpu", "--out", "out")
    nix.remove_store()
