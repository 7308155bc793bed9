"""Tensor contents are stored only with `--save-data`."""

import shutil
from pathlib import Path

from record.helpers import kernels_in, record, record_program
from support import contents, run, write

PROGRAM = """
    import torch, triton, triton.language as tl

    @triton.jit
    def copy(x, out):
        tl.store(out, tl.load(x))

    @triton.jit
    def gather(x, index, out):
        tl.store(out, tl.load(x + tl.load(index)))

    for size in (4, 6):
        x = torch.full((size,), 1234.5)
        copy[(1,)](x, torch.zeros(1))
        gather[(1,)](x, torch.tensor([3]), torch.zeros(1))
    """
MANIFEST = Path("kernels.yaml")


def record_tests(*options):
    """Each kernel's tests, as whether each has data."""
    write(".", {"main.py": PROGRAM})
    record("main.py", options=["--target", "sm_90a", *options])
    kernels = kernels_in().items()
    return {name: ["recorded" in test for test in one.get("tests", [])] for name, one in kernels}


def test_data_is_stored_only_on_request_and_then_kept():
    assert record_tests() == {"copy": [False, False], "gather": []}
    assert [path.name for path in Path("kernels.recorded").iterdir()] == ["calls.json"]
    assert "Add `inputs` and record again" in MANIFEST.read_text()
    run("kiln", "test", MANIFEST, "--out", "out", status=77)

    assert record_tests("--save-data") == {"copy": [True, True], "gather": [True, True]}
    saved = contents("kernels.recorded")
    assert record_tests() == {"copy": [True, True], "gather": [True, True]}
    assert contents("kernels.recorded") == saved


def test_inputs_make_a_call_with_integer_tensors_a_test():
    record_tests()
    write(".", {"inputs.py": "def fill(index):\n    index[...] = 3\n"})
    renamed = "  lookup:\n    entry: gather\n    inputs: inputs.py:fill\n"
    MANIFEST.write_text(MANIFEST.read_text().replace("  gather:\n", renamed))
    assert record_tests() == {"copy": [False, False], "lookup": [False, False]}
    run("kiln", "test", MANIFEST, "--out", "out", status=77)


def test_a_recording_by_version_0_1_0_keeps_its_data():
    stored = Path(__file__).parent / "stored-0.1.0"
    shutil.copytree(stored, ".", dirs_exist_ok=True)
    done, _ = record_program("scale.py", ".", "float32:48")
    assert done.stderr == ""
    assert MANIFEST.read_text() == (stored / MANIFEST).read_text()
    assert contents("kernels.recorded") == contents(stored / "kernels.recorded")
