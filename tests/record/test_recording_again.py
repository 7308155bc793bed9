"""Recording again adds to the manifest, and keeps what the user did to it."""

import shutil
from pathlib import Path

import pytest

from record.helpers import kernels_in, record, record_program
from support import contents, run

MANIFEST = Path("kernels.yaml")


@pytest.fixture(scope="module")
def first_recording(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    options = ["--save-data", "--target", "sm_90a"]
    record_program("scale.py", folder, "float32:48", options=options)
    return folder


@pytest.fixture(autouse=True)
def recorded_once(in_a_fresh_folder, first_recording):
    shutil.copytree(first_recording, ".", dirs_exist_ok=True)


def edit(path, *pairs):
    text = Path(path).read_text()
    for old, new in pairs:
        assert old in text, text
        text = text.replace(old, new, 1)
    Path(path).write_text(text)


def recorded_files():
    return contents("kernels.recorded") | {"": MANIFEST.read_bytes()}


def test_the_same_run_changes_nothing_and_keeps_the_saved_data():
    before = recorded_files()
    assert record("scale.py", "float32:48").stderr == ""
    assert recorded_files() == before


def test_new_calls_merge_with_the_users_edits_and_comments():
    edit(
        MANIFEST,
        ("name: kernels", "name: mine  # the prefix"),
        ("  scale:\n", "  # Doubles.\n  doubled:\n    entry: scale\n"),
        ("x: const fp32*", "x: {type: const fp32*, shape: [n]}  # the input"),
        ("{x: [48], out", "{out"),
        ("      - {constants: {BLOCK: 64}}\n", "      - {constants: {BLOCK: 128}}\n"),
        ("    host_args: {grid_x: i32}\n", ""),
        ("grid: [grid_x]", "grid: [n]"),
        (" grid_x: 48,", ""),
    )
    MANIFEST.write_bytes(MANIFEST.read_bytes().replace(b"\n", b"\r\n"))
    assert record("scale.py", "float16:100").stderr == ""

    text, kernels = MANIFEST.read_bytes().decode(), kernels_in()
    assert text.count("\n") == text.count("\r\n")
    assert "name: mine  # the prefix" in text and "  # Doubles.\r\n  doubled:" in text
    assert "x: {type: const T*, shape: [n]}  # the input" in text
    assert list(kernels) == ["doubled", "clear"]
    doubled = kernels["doubled"]
    assert doubled["args"]["WIDTH"]["specialize"] == [64, 128]
    assert [config["constants"]["BLOCK"] for config in doubled["configs"]] == [32, 128]
    assert [(test["T"], test["n"]) for test in doubled["tests"]] == [("fp32", 48), ("fp16", 100)]
    assert kernels["clear"]["grid"] == ["n"] and len(kernels["clear"]["tests"]) == 2
    run("kiln", "test", MANIFEST, "--out", "out", "--kernel", "clear", status=77)


def test_what_the_user_removed_stays_removed_and_a_conflict_is_reported():
    edit(MANIFEST, ("aligned: [x, out, n]", "aligned: [x]"))
    MANIFEST.write_text(MANIFEST.read_text().split("\n  # The caller")[0])
    done = record("scale.py", "float32:48", "float32:50")
    assert "kept your edit of scale.aligned" in done.stderr
    assert list(kernels_in()) == ["scale"]
    assert kernels_in()["scale"]["aligned"] == ["x"]
    assert not list(Path("kernels.recorded").glob("clear*"))


def test_a_changed_kernel_loses_the_calls_of_its_old_code():
    edit("scale.py", ("* factor", "+ factor"))
    record("scale.py", "float32:16", options=["--save-data"])
    kernels = kernels_in()
    assert [test["n"] for test in kernels["scale"]["tests"]] == [16]
    assert [test["n"] for test in kernels["clear"]["tests"]] == [48, 16]
    assert len(list(Path("kernels.recorded").glob("scale*"))) == 1


def test_a_changed_global_makes_a_changed_kernel():
    edit(
        "scale.py",
        ("* factor", "* GAIN"),
        ("@triton.autotune", "GAIN = tl.constexpr(1.5)\n@triton.autotune"),
    )
    assert "removed 1 data file" in record("scale.py", "float32:48").stderr
    edit("scale.py", ("1.5", "2.5"))
    record("scale.py", "float32:16")
    assert [test["n"] for test in kernels_in()["scale"]["tests"]] == [16]


def test_starting_afresh_keeps_the_data_of_a_manifest_that_was_put_aside():
    MANIFEST.rename("earlier.yaml")
    record("scale.py", "float32:16", options=["--save-data"])
    for manifest in ["earlier.yaml", MANIFEST]:
        for kernel in kernels_in(manifest).values():
            assert Path(kernel["tests"][0]["recorded"]).is_file()


def test_a_kernel_that_was_written_by_hand_is_left_alone():
    shutil.rmtree("kernels.recorded")
    by_hand = (
        "name: mine\ntargets: [sm_80]\nkernels:\n"
        "    zero: {source: ./scale.py, entry: clear, args: {x: fp32*, n: i32}, grid: [n]}\n"
    )
    Path("real.yaml").write_text(by_hand)
    MANIFEST.unlink()
    MANIFEST.symlink_to("real.yaml")
    assert "`zero` was written by hand" in record("scale.py", "float32:48").stderr
    assert MANIFEST.is_symlink() and MANIFEST.read_text().startswith(by_hand)
    assert list(kernels_in()) == ["zero", "scale"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["float16:8", "nonsense:1"], "failed (exit status: 1)"), ([], "launched no Triton kernel")],
)
def test_a_program_that_fails_or_launches_nothing_changes_nothing(arguments, message):
    before = recorded_files()
    done = record("scale.py", *arguments, status=1)
    assert message in done.stderr and "kernels.yaml is left as it was" in done.stderr
    assert recorded_files() == before


def test_a_result_that_would_not_be_valid_is_not_written():
    edit(MANIFEST, ("    tune_by:", "    constants: {T: 1}\n    tune_by:"))
    before = recorded_files()
    assert "would not be valid" in record("scale.py", "float16:8", status=1).stderr
    assert recorded_files() == before


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("kernels.yaml", "kernels: [", "kernels.yaml:1"),
        ("kernels.yaml", "{name: k, targets: sm_80, kernels: {k: {gird: 1}}}", "`grid`?"),
        ("kernels.yaml", "- a list", "found a list where a manifest"),
        ("kernels.recorded/calls.json", '{"format": 1', "calls.json is damaged"),
        ("kernels.recorded/calls.json", '{"format": 2}', "from a newer kernelkiln"),
    ],
)
def test_a_damaged_file_is_refused_before_the_program_runs(file, text, message):
    Path(file).write_text(text)
    done = run("kiln", "record", "--out", MANIFEST, "--", "touch", "ran", status=1)
    assert message in done.stderr
    assert not Path("ran").exists() and Path(file).read_text() == text
