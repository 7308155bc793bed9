"""A reference is imported as a kernel is, beside its own modules and data files."""

from pathlib import Path

import pytest

from dependencies.helpers import wait_for_file_clock, write_cpu_project
from support import list_started_programs, run, write

SCALE = "\ndef scale(x, out):\n    out[...] = FACTOR * x\n"
TEST = ["test", "kernels.yaml", "--out", "out"]
READERS = {
    "beside it": "float((pathlib.Path(__file__).parent / 'factor.txt').read_text())",
    "by a relative path": "float(open('factor.txt').read())",
    "by an absolute path": "float(open('DIRECTORY/factor.txt').read())",
    "through NumPy": "numpy.loadtxt('factor.txt')",
}


@pytest.mark.parametrize("reader", READERS)
def test_a_data_file_is_found_and_is_a_dependency(tmp_path, reader):
    expression = READERS[reader].replace("DIRECTORY", str(tmp_path))
    write_cpu_project(reference="import numpy, pathlib" + SCALE.replace("FACTOR", expression))
    write(".", {"factor.txt": "2"})
    wait_for_file_clock()
    run("kiln", *TEST)
    assert not any("main.py" in line for line in list_started_programs("kiln", *TEST))
    write(".", {"factor.txt": "3"})
    assert "elements wrong" in run("kiln", *TEST, status=1).stdout


@pytest.mark.parametrize("module", [".constants", "package.constants", "constants"])
def test_a_reference_in_a_package(module):
    write_cpu_project("project", "package/reference.py", f"from {module} import FACTOR" + SCALE)
    write("project/package", {"__init__.py": "", "constants.py": "FACTOR = 2"})
    run("kiln", "test", "project/kernels.yaml", "--out", "out")
    # From the bundle's copies.
    run("gen-harness", "out/bundle", "--out", "out/tests")
    run("smoke-run", "out")


def test_a_reference_outside_the_manifests_directory():
    reference = "FACTOR = int(open(__file__[:-2] + 'txt').read())" + SCALE
    write_cpu_project("project", "../common/reference.py", reference)
    write("common", {"reference.txt": "2"})
    run("kiln", "test", "project/kernels.yaml", "--out", "out")


def test_gen_harness_finds_data_files_through_the_sources(tmp_path):
    write_cpu_project("project", reference="FACTOR = int(open('factor.txt').read())" + SCALE)
    write("project", {"factor.txt": "2"})
    run("kiln", "build", "project/kernels.yaml", "--out", "out")
    command = ["gen-harness", tmp_path / "out/bundle", "--out", tmp_path / "out/tests"]
    message = run(*command, status=1).stderr
    assert "factor.txt" in message
    assert "--sources" in message
    run(*command, cwd="project")
    run(*command, "--sources", "project")
    run("smoke-run", "out")


def test_inputs_and_reference_each_have_their_own_helpers():
    reference = "import helpers\ndef scale(x, out):\n    from helpers import VALUE\n"
    write_cpu_project(".", "b/reference.py", reference + "    out[...] = VALUE * 5")
    write("a", {"reference.py": "import helpers\ndef fill(x):\n    x[...] = helpers.VALUE"})
    write(".", {"a/helpers.py": "VALUE = 5", "b/helpers.py": "VALUE = 2"})
    with open("kernels.yaml", "a") as manifest:
        manifest.write("    inputs: a/reference.py:fill\n")
    run("kiln", *TEST)


def test_one_references_import_does_not_reach_another():
    write_cpu_project(reference="import os\nFACTOR = int(os.getenv('FACTOR', 2))" + SCALE)
    write(".", {"a.py": "import os\nos.environ['FACTOR'] = '3'\nFACTOR = 2" + SCALE})
    text = Path("kernels.yaml").read_text()
    other = text.partition("  scale:\n")[2].replace("reference.py", "a.py")
    Path("kernels.yaml").write_text(f"{text}  other:\n    entry: scale\n{other}")
    run("kiln", *TEST)


def test_a_file_with_a_missing_framework_and_unguarded_code():
    start = "import torch\nDEVICE = torch.cuda.current_device()\nopen('log.txt', 'w')\n"
    write_cpu_project(reference=start + "FACTOR = 2" + SCALE + "raise SystemExit(1)\n")
    run("kiln", *TEST)
    assert not Path("log.txt").exists()

    guarded = "def scale(x, out):\n    try:\n        DEVICE\n    except:\n        out[...] = 2 * x"
    write_cpu_project(reference=start + guarded)
    message = run("kiln", *TEST, status=1).stderr
    assert "cannot evaluate `DEVICE`" in message
    assert "reference.py:2" in message
