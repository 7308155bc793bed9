import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from pipeline.mixed import CPU_ONLY, build, edit, lay_out
from support import BIN, contents, environment, run, write


@pytest.fixture
def earlier():
    lay_out()
    build(*CPU_ONLY)
    return contents("out")


def test_a_compile_error_shows_its_place_and_leaves_the_earlier_output(earlier):
    edit("fill.c", "= VALUE", "= OTHER")
    assert "fill.c:2:" in build(*CPU_ONLY, status=1).stderr
    assert contents("out") == earlier


def test_a_rebuild_removes_its_own_stale_files_and_no_others(earlier):
    mine = {"notes.txt": b"1", "lib/mine.a": b"2", "bundle/images/mine.so": b"3"}
    write("out", mine)
    edit("value.h", "7", "8")
    build(*CPU_ONLY, "--name", "renamed")
    build(*CPU_ONLY, "--name", "renamed", out="fresh")
    assert contents("out") == {**contents("fresh"), **mine}


@pytest.mark.parametrize("name", ["include/mixed.h", "lib/libmixed.a", "SHA256SUMS"])
def test_a_file_of_the_users_is_never_replaced(name):
    lay_out()
    write("out", {name: "mine"})
    assert f"out/{name} exists" in build(*CPU_ONLY, status=1).stderr
    assert contents("out") == {name: b"mine"}


def test_generated_source_never_replaces_a_kernel_of_the_same_name():
    lay_out()
    source = Path("fill.c").read_text()
    run("compile-kernel", "kernels.yaml", *CPU_ONLY, "--name", "fill", "--out", "bundle")
    assert "fill.c exists" in run("gen-header", "bundle", "--out", ".", status=1).stderr
    assert Path("fill.c").read_text() == source


def test_a_list_of_sums_cannot_reach_outside_the_folder(earlier):
    with open("out/SHA256SUMS", "a") as sums:
        sums.write(f"{'0' * 64}  ../fill.py\n")
    build(*CPU_ONLY, status=None)
    assert Path("fill.py").exists()


def test_a_full_disk_loses_nothing(earlier):
    edit("value.h", "7", "8")
    script = f"""
        cp -r out/. small && ! cat /dev/zero > small/filler && truncate -s -8K small/filler
        kiln build kernels.yaml --out small {" ".join(CPU_ONLY)}; status=$?
        rm small/filler; cp -r small after; exit $status
    """
    Path("small").mkdir()
    mount = [
        "bwrap",
        "--dev-bind",
        "/",
        "/",
        "--size",
        "1048576",
        "--tmpfs",
        Path("small").absolute(),
    ]
    assert "No space left" in run(*mount, "bash", "-c", script, status=1).stderr
    assert contents("after") == earlier


def working_here():
    """The processes, other than this one, whose command line or folder is in this test's folder."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        try:
            words = (process / "cmdline").read_bytes().replace(b"\0", b" ").decode()
            if os.getcwd() in words + os.readlink(process / "cwd"):
                found[int(process.name)] = words
        except OSError:
            continue
    del found[os.getpid()]
    return found


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline, working_here()
        time.sleep(0.02)
    return result


def find_compilers():
    return [pid for pid, words in working_here().items() if "/cc1" in words]


def start_an_endless_build():
    """Returns kiln, once a compiler waits forever to read a pipe."""
    os.mkfifo("pipe.h")
    write(".", {"fill.c": '#include "pipe.h"\nvoid fill(int* out) {}', "tmp/keep": ""})
    command = [BIN / "kiln", "build", "kernels.yaml", "--out", "out", "--no-cache", *CPU_ONLY]
    env = environment(TMPDIR=Path("tmp").absolute())
    # A shell's background jobs inherit an ignored SIGINT.
    kiln = subprocess.Popen(
        ["env", "--default-signal=INT", *command], env=env, stderr=subprocess.PIPE, text=True
    )
    wait_until(find_compilers)
    return kiln


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_build_leaves_the_earlier_output_and_nothing_running(earlier, stop):
    kiln = start_an_endless_build()
    kiln.send_signal(stop)
    assert kiln.wait(60) == -stop
    wait_until(lambda: not working_here())
    assert contents("out") == earlier
    assert os.listdir("tmp") == ["keep"]


def test_a_killed_compiler_is_a_clear_error(earlier):
    kiln = start_an_endless_build()

    def kill_compilers_until_exit():
        # One source takes several compiler calls.
        for pid in find_compilers():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return kiln.poll() is not None

    wait_until(kill_compilers_until_exit)
    assert "killed" in kiln.communicate(timeout=60)[1].lower()
    assert kiln.returncode == 1
    assert contents("out") == earlier


@pytest.mark.parametrize("pattern", ["lib/*.a", "bundle/images/*", "bundle/index.json"])
def test_verify_names_a_damaged_file_and_a_build_repairs_it(earlier, pattern):
    run("kiln", "verify", "out")
    (path,) = Path("out").glob(pattern)
    path.write_bytes(path.read_bytes()[:-9])
    assert f"{path.name} has changed" in run("kiln", "verify", "out", status=1).stderr
    if pattern.startswith("bundle"):
        assert path.name in run("bin2obj", "out/bundle", "--out", "images.o", status=1).stderr
        assert not Path("images.o").exists()
    build(*CPU_ONLY)
    assert contents("out") == earlier


def test_a_bundle_from_a_later_release_is_refused(earlier):
    edit("out/bundle/index.json", '"format":2', '"format":3,"new":1')
    assert "upgrade kernelkiln" in run("kiln", "inspect", "out", status=1).stderr
