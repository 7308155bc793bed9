"""No output replaces an input or another output, and a refused run writes nothing."""

import json
import os
import re
import shutil
import time
from pathlib import Path

import pytest

from pipeline.scale import read_tree, run_kiln, write_project
from support import ROOT, run, tool_path, write

TEST = "kiln test kernels.yaml --out out"


@pytest.fixture(scope="module")
def built_project(tmp_path_factory):
    directory = tmp_path_factory.mktemp("built")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        write_project()
        run_kiln("test", "--tune", "tuning.json")
        tools = "".join(f"{key}: {tool_path(key)}\n" for key in ["python", "cc"])
        write(".", {"toolchain.yaml": tools, "arguments": "kernels.yaml\n", "empty.h": ""})
        write(".", {"factor.h": '#include "empty.h"\n#define FACTOR 2\n'})
    return directory


@pytest.fixture(autouse=True)
def project(built_project, in_a_fresh_folder):
    shutil.copytree(built_project, ".", dirs_exist_ok=True)
    os.symlink("factor.h", "symlink")
    os.link("scale.c", "hard_link")


def assert_is_refused(command, expected_message):
    (image,) = Path("out/bundle/images").iterdir()
    before = read_tree(".")
    arguments = command.replace("IMAGE", str(image)).split()
    assert expected_message in run(*arguments, status=2).stderr
    assert read_tree(".") == before


@pytest.mark.parametrize(
    "command",
    [
        *(f"{TEST} {option} scale.c" for option in ["--json", "--junit", "--html", "--sums"]),
        f"{TEST} --depfile reference.py",
        f"{TEST} --no-cache --json reference.py",
        f"{TEST} --no-cache --json factor.h",
        f"{TEST} --json symlink",
        f"{TEST} --json hard_link",
        f"{TEST} --json missing/../factor.h",
        f"{TEST} --tune empty.h",
        f"{TEST} --tuning tuning.json --json tuning.json",
        f"{TEST} --toolchain toolchain.yaml --junit toolchain.yaml",
        "kiln build @arguments --out new --sums arguments",
        "compile-kernel kernels.yaml --out new --depfile factor.h",
        "smoke-run out --json out/lib/libscale.so",
        "smoke-run out --html out/tests/cases.txt",
        "smoke-run out --junit IMAGE",
        "smoke-run out --junit reference.py",
        "smoke-run out --sums out/SHA256SUMS",
        "smoke-run --merge tuning.json --tune new.json --sums tuning.json",
        "kiln verify out --sums out/SHA256SUMS",
        "kiln inspect out --sums out/bundle/index.json",
        "kiln merge out/bundle --out new --sums IMAGE",
        "kiln merge out/bundle --out out/bundle",
        "bin2obj out --out out/bundle/index.json",
        "bin2obj out/bundle/index.json --out IMAGE",
        "gen-header out/bundle --out new --tuning tuning.json --sums tuning.json",
        "gen-harness out/bundle --out new --sums out/bundle/index.json",
        "gen-op out -f jax -o new --library scale.c --header factor.h --sums factor.h",
        "kiln compile-triton --script_files reference.py --header reference.py",
        "kiln record --out new.yaml --sums reference.py -- python reference.py",
    ],
)
def test_an_input_is_not_replaced(command):
    assert_is_refused(command, "is also an input")


@pytest.mark.parametrize(
    "command",
    [
        f"{TEST} --json report --html ./report",
        f"{TEST} --json report --html report/plot.html",
        f"{TEST} --tune tuning.json --json tuning.json",
        f"{TEST} --sums out/SHA256SUMS",
        f"{TEST} --junit out/lib/libscale.a",
        "kiln test kernels.yaml --out new --json new",
        "kiln test kernels.yaml --out new --json new/lib",
        "kiln build kernels.yaml --out out --depfile out/tests/cases.txt",
        "compile-kernel kernels.yaml --out new --depfile new/index.json",
        "gen-header out --out new --sums new/scale.h",
        "bin2obj out --out images.o --sums images.o",
        "kiln compile-triton --script_files reference.py --header both --obj_file ./both",
    ],
)
def test_two_outputs_cannot_share_a_path(command):
    assert_is_refused(command, "conflicts with")


def test_a_dangling_symlink_does_not_hide_a_conflict():
    os.symlink("new/lib", "libraries")
    error = run_kiln("test", "--json", "libraries/libscale.a", out="new", status=2).stderr
    assert "conflicts with the output new/lib/libscale.a" in error
    assert not Path("new").exists()


@pytest.mark.parametrize("path", ["factor.h", "reference.py", "out/include/scale.h"])
def test_an_up_to_date_build_is_checked_too(path):
    # A build is only recorded as up to date once its inputs are older than the clock's resolution.
    time.sleep(0.05)
    run_kiln("build")
    assert_is_refused(f"kiln build kernels.yaml --out out --sums {path}", "give --sums another")


def test_a_stale_output_that_is_now_an_input_is_kept():
    write(".", {"empty.h": '#include "out/include/scale.h"\n'})
    assert_is_refused("kiln build kernels.yaml --out out --name renamed", "is also an input")
    # The cache still has the entry that lists the header.
    write(".", {"empty.h": ""})
    run_kiln("build", "--name", "renamed")
    assert not Path("out/include/scale.h").exists()


def test_a_file_that_is_no_input_is_replaced():
    write(".", {"notes.txt": "mine", "timings": "mine"})
    run_kiln("test", "--sums", "notes.txt", "--json", "timings")
    assert json.loads(Path("timings").read_text())
    assert "timings: OK" in run("sha256sum", "-c", "notes.txt").stdout


def test_tune_updates_the_file_that_tuning_reads_through_its_symlink():
    os.symlink("tuning.json", "shared.json")
    inode = os.stat("tuning.json").st_ino
    run_kiln("test", "--tuning", "tuning.json", "--tune", "shared.json")
    assert Path("shared.json").is_symlink()
    assert os.stat("tuning.json").st_ino != inode


def test_tune_refuses_another_kind_of_file_before_the_build():
    before = read_tree(".")
    assert "factor.h" in run_kiln("test", "--tune", "factor.h", out="new", status=1).stderr
    assert read_tree(".") == before


def test_only_the_checked_interface_writes_named_files():
    """`files::write` skips the check, so it is for files that no option names by itself."""
    sources = (ROOT / "src").rglob("*.rs")
    callers = {path for path in sources if "files::write(" in path.read_text()}
    assert {path.relative_to(ROOT / "src").parts[0] for path in callers} == {"record", "toolchain"}
    raw_write = re.compile(r"fs::(write|rename|copy|remove)|File::(create|options)")
    front_ends = [*(ROOT / "src/cli").rglob("*.rs"), *(ROOT / "src/pipeline").rglob("*.rs")]
    assert [path for path in front_ends if raw_write.search(path.read_text())] == []
