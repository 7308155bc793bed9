import pytest

from rules_support import (
    built_by_kiln,
    copy_example,
    edit_header,
    edit_helper,
    portable_outputs,
    replace,
    tune,
)
from support import ROOT, contents, run, write


@pytest.fixture(autouse=True)
def example(in_a_fresh_folder, tmp_path, monkeypatch):
    copy_example("make", tmp_path / "my project/make")
    monkeypatch.chdir(copy_example("cmake", tmp_path / "my project/cmake"))


def configure(*arguments, **options):
    return run("cmake", "-B", "build", f"-DKERNELKILN={ROOT}", *arguments, **options)


def build():
    return run("cmake", "--build", "build", "--parallel", "2").stdout


@pytest.mark.parametrize("generator", ["Unix Makefiles", "Ninja"])
def test_the_example_runs_and_follows_its_helper_and_header(generator):
    configure("-G", generator)
    assert "Compiling the kernels" in build()
    assert run("build/main").stdout == "2 4 6\n"
    assert portable_outputs("build/demo.kiln/bundle", "build/demo.kiln/include") == built_by_kiln()
    assert "Compiling" not in build()

    before = contents("build/demo.kiln/bundle/images")
    edit_helper("../make/kernels")
    build()
    assert contents("build/demo.kiln/bundle/images") != before

    edit_header("../make/kernels")
    build()
    assert run("build/main").stdout == "3 4 5\n"
    again = build()
    assert not any(word in again for word in ["Compiling", "Building", "Linking"]), again

    write("../make/kernels/indexing", {"__init__.py": "block_offsets = None"})
    failed = run("cmake", "--build", "build", status=None)
    assert "block_offsets" in failed.stdout + failed.stderr


def test_a_tuned_pruned_and_compressed_library_runs():
    expected = tune("../make/kernels")
    options = "TARGETS cpu TUNING ../make/kernels/tuning.json PRUNE COMPRESS"
    replace("CMakeLists.txt", "kernels.yaml)", f"kernels.yaml {options})")
    configure()
    build()
    assert run("build/main").stdout == "2 4 6\n"
    assert portable_outputs("build/demo.kiln/pruned", "build/demo.kiln/include") == expected
    assert "libzstd" in run("readelf", "-d", "build/main").stdout


def test_a_mistyped_keyword_is_refused():
    replace("CMakeLists.txt", "MANIFEST", "MANIFST")
    assert "usage: kiln_add_library" in configure(status=1).stderr
