from pathlib import Path

import pytest

from pack.helpers import fatbinary_size
from support import WORKLOAD, run


def test_the_object_is_1_9_times_smaller_than_fat_binaries():
    run("compile-kernel", WORKLOAD / "layers.yaml", "--out", "bundle")
    run("bin2obj", "bundle", "--compress", "--out", "images.o")
    assert fatbinary_size(Path("bundle")) >= 1.9 * Path("images.o").stat().st_size


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["layers", "pointwise"])
def test_every_compressed_variant_runs_right(name):
    flags = ["--compress", "--no-device", "fail"]
    run("kiln", "test", WORKLOAD / f"{name}.yaml", "--out", "out", *flags)
    assert "U ZSTD_decompress" in run("nm", "-D", f"out/lib/lib{name}.so").stdout
