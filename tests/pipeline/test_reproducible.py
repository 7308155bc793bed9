import os
import subprocess
import time
from pathlib import Path

import pytest

from pipeline.mixed import build, edit, lay_out
from support import BIN, contents, environment, run, write


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fresh")
    run("kiln", "build", lay_out(folder), "--out", folder / "out", "--no-cache")
    return contents(folder / "out")


def bundle_of(out):
    return {
        name[len("bundle/") :]: data for name, data in out.items() if name.startswith("bundle/")
    }


def test_folder_times_umask_environment_and_jobs_change_nothing(fresh, tmp_path):
    lay_out("some whére/else")
    for path in Path("some whére/else").iterdir():
        os.utime(path, (1, 1))
    for decoy in ["cc", "gcc", "g++", "as", "ld", "nvcc", "ptxas", "python3"]:
        write("decoys", {decoy: "#!/bin/sh\nexit 1\n"})
        Path("decoys", decoy).chmod(0o755)
    write("stray", {"triton/__init__.py": "raise SystemExit", "stdint.h": "#error stray"})
    hostile = {
        "PATH": f"{tmp_path}/decoys:{os.environ['PATH']}",
        "HOME": tmp_path / "home",
        "TMPDIR": tmp_path,
        "LC_ALL": "tr_TR.UTF-8",
        "TZ": "Asia/Tokyo",
        "PYTHONPATH": tmp_path / "stray",
        "CPATH": tmp_path / "stray",
        "NVCC_APPEND_FLAGS": "-G",
        "TRITON_DISABLE_LINE_INFO": "0",
        "TRITON_INTERPRET": "1",
    }
    build("--jobs", "1", cwd="some whére/else", env=hostile, umask=0o077)
    built = contents("some whére/else/out")
    assert built == fresh
    assert not [name for name, data in built.items() if os.fsencode(tmp_path.parent) in data]


@pytest.mark.parametrize("helper", ["numbers_used.py", "value.h"])
def test_an_edited_helper_is_rebuilt_and_is_in_the_depfile(fresh, helper):
    lay_out()
    build()
    assert contents("out") == fresh
    edit(helper, "7", "8")
    build()
    assert contents("out")["lib/libmixed.a"] != fresh["lib/libmixed.a"]
    build("--no-cache", "--depfile", "deps.d", out="again")
    assert contents("out") == contents("again")
    assert f"  {helper}" in Path("deps.d").read_text()


def test_an_unchanged_build_starts_no_program_and_touches_no_output():
    lay_out()
    build()
    times = {path: path.stat().st_mtime_ns for path in Path("out").rglob("*.*")}
    # The first run finds new times on the sources and goes by content; later ones may go by stamps.
    lay_out()
    for _ in range(3):
        trace = ["strace", "-f", "-qq", "-e", "trace=execve", "-o", "trace"]
        run(*trace, BIN / "kiln", "build", "kernels.yaml", "--out", "out")
        assert Path("trace").read_text().count("execve(") == 1
    assert times == {path: path.stat().st_mtime_ns for path in times}


def test_editing_a_test_relinks_nothing(fresh):
    lay_out()
    edit("reference.py", "7", "9")
    build()
    changed = {name for name, data in contents("out").items() if fresh.get(name) != data}
    assert {name.split("/")[0] for name in changed} == {"bundle", "SHA256SUMS"}


def test_eight_builds_share_a_cache_and_one_is_killed(fresh):
    lay_out()
    command = [BIN / "kiln", "build", "kernels.yaml", "--cache", "cache", "--out"]
    builds = [subprocess.Popen([*command, f"out{n}"], env=environment()) for n in range(8)]
    # It dies as soon as entries appear, while the others write theirs.
    while not any(Path("cache").glob("*/*/*")) and builds[0].poll() is None:
        time.sleep(0.01)
    builds[0].kill()
    assert [process.wait() for process in builds] == [-9] + [0] * 7
    assert all(contents(f"out{n}") == fresh for n in range(1, 8))


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: data[::-1]])
def test_a_damaged_cache_is_only_a_miss(fresh, damage):
    lay_out()
    build("--cache", "cache")
    for path in sorted(Path("cache").glob("*/*/*"))[::2]:
        path.write_bytes(damage(path.read_bytes()))
    build("--cache", "cache", out="again")
    assert contents("again") == fresh


def test_the_cache_stays_under_its_cap_and_keeps_other_files(fresh):
    lay_out()
    write("cache", {"notes.txt": "mine"})
    build("--cache", "cache", "--cache-size", "40K")
    assert 0 < sum(path.stat().st_size for path in Path("cache").glob("*/*/*")) <= 40 << 10
    assert Path("cache/notes.txt").read_text() == "mine"
    assert contents("out") == fresh


def compile_shards(count, only=None):
    names = [f"shard{index}" for index in range(count)]
    for index in only or range(count):
        options = ["--shard", f"{index}/{count}", "--out", names[index], "--cache", "cache"]
        run("compile-kernel", "kernels.yaml", *options)
    return names


def test_shards_merge_into_the_bytes_of_a_single_build(fresh):
    lay_out()
    shards = compile_shards(7)
    assert list(contents(shards[-1]))[:1] == ["index.json"], "the last has no images"
    run("kiln", "merge", *reversed(shards), "--out", "merged")
    assert contents("merged") == bundle_of(fresh)
    run("gen-header", *shards, "--out", "generated")
    assert contents("generated")["mixed.h"] == fresh["include/mixed.h"]


def test_missing_repeated_and_stale_shards_are_errors():
    def refusal(*shards):
        return run("kiln", "merge", *shards, "--out", "merged", status=1).stderr

    lay_out()
    first, second = compile_shards(2)
    assert "shard 1/2 of `mixed` is missing" in refusal(first)
    assert "both shard 0/2" in refusal(first, first, second)
    edit("value.h", "7", "8")
    compile_shards(2, only=[1])
    assert "different versions of value.h" in refusal(first, second)
    edit("kernels.yaml", "[1, 2]", "[1, 3]")
    compile_shards(2, only=[1])
    assert "shards of different builds" in refusal(first, second)
    assert not Path("merged").exists()
