"""A kill or an I/O error at any step of writing outputs."""

import itertools
import os
import shutil
import signal
from pathlib import Path

import pytest

from pipeline.scale import read_tree, run_kiln, run_with_tmpfs, write_project
from support import BIN, run, write

SYSTEM_CALLS = ["/^rename", "/^link", "/^unlink", "/^mkdir", "?rmdir", "write"]

COMMANDS = {
    "build": "kiln build {}.yaml --out out",
    "compile-kernel": "compile-kernel {}.yaml --out out --cache cache",
    "gen-harness": "gen-harness {} --out out --cache cache",
}
# For the earlier run, the interrupted run and the next run. Each has files that the others lack.
LIBRARIES = ["first", "second", "third"]


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    directory = tmp_path_factory.mktemp("libraries")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        write_project()
        manifest, source = Path("kernels.yaml").read_text(), Path("scale.c").read_text()
        for index, name in enumerate(LIBRARIES):
            renamed = manifest.replace("name: scale", f"name: {name}")
            files = {
                f"{name}.yaml": renamed.replace("scale.c", f"{name}.c").replace(
                    "4}", f"{index + 5}}}"
                ),
                f"{name}.c": source.replace("FACTOR", f"(FACTOR + {index})"),
            }
            write(".", files)
            run("compile-kernel", f"{name}.yaml", "--out", name)
    return directory


@pytest.fixture(params=COMMANDS)
def commands(request, libraries):
    shutil.copytree(libraries, ".", dirs_exist_ok=True)
    return [COMMANDS[request.param].format(name).split() for name in LIBRARIES]


def build_fresh_output(command):
    shutil.rmtree("out", ignore_errors=True)
    run(*command)
    return read_tree("out")


def inject_at_each_call(command, fault, earlier):
    """Yields the result of `command` with `fault` at each system call that changes a file."""
    for system_call in SYSTEM_CALLS:
        for count in itertools.count(1):
            shutil.rmtree("out", ignore_errors=True)
            write("out", {name: data for name, data in earlier.items() if data is not None})
            options = [
                "-e",
                f"trace={system_call}",
                "-e",
                f"inject={system_call}:{fault}:when={count}",
            ]
            done = run(
                "strace", "-o", "trace", *options, BIN / command[0], *command[1:], status=None
            )
            if done.returncode == 0 and "INJECTED" not in Path("trace").read_text():
                break
            yield done


@pytest.mark.parametrize("is_rebuild", [False, True])
def test_the_run_after_a_kill_gives_a_fresh_output(commands, is_rebuild):
    earlier, _, expected = map(build_fresh_output, commands)
    kill_count = 0
    for done in inject_at_each_call(commands[1], "signal=KILL", earlier if is_rebuild else {}):
        assert done.returncode == -signal.SIGKILL
        run(*commands[2])
        assert read_tree("out") == expected
        kill_count += 1
    assert kill_count > len(expected)


@pytest.mark.parametrize("is_rebuild", [False, True])
def test_an_error_leaves_the_earlier_output(commands, is_rebuild):
    earlier, expected = map(build_fresh_output, commands[:2])
    earlier = earlier if is_rebuild else {}
    failure_count = 0
    for done in inject_at_each_call(commands[1], "error=EIO", earlier):
        if done.returncode == 0:
            # Only the cache or the cleanup failed.
            assert read_tree("out").items() >= expected.items()
        else:
            assert "Input/output error" in done.stderr
            assert read_tree("out") == earlier
            failure_count += 1
    assert failure_count > len(expected)


def kill_build_at_rename(count, *options):
    command = [BIN / "kiln", "build", "kernels.yaml", "--out", "out", "--no-cache", *options]
    injection = f"inject=/^rename:signal=KILL:when={count}"
    run("strace", "-o", "trace", "-e", injection, *command, status=-signal.SIGKILL)


def test_an_up_to_date_build_cleans_up_after_killed_ones():
    write_project()
    for _ in range(2):
        run_kiln("build")
    expected = read_tree("out")
    kill_build_at_rename(1, "--name", "other")
    run_kiln("build")
    assert read_tree("out") == expected
    kill_build_at_rename(4, "--name", "other")
    kill_build_at_rename(5, "--name", "another")
    run_kiln("build")
    assert read_tree("out") == expected


def test_a_file_that_a_killed_build_never_wrote_is_the_users():
    write_project()
    kill_build_at_rename(1)
    write("out", {"lib/libscale.a": "mine"})
    assert "no record" in run_kiln("build", status=1).stderr
    run_kiln("build", "--name", "other")
    assert Path("out/lib/libscale.a").read_text() == "mine"


@pytest.mark.parametrize("directory", ["out/lib", "elsewhere"])
def test_a_subdirectory_may_be_on_another_file_system(directory):
    write_project()
    run_kiln("build", "--name", "renamed", out="fresh")
    if directory == "elsewhere":
        os.mkdir("out")
        os.symlink("../elsewhere", "out/lib")
    build = "kiln build kernels.yaml --out out"
    script = f"{build} && {build} --name renamed && diff -r out fresh"
    run_with_tmpfs(directory, 1 << 20, "bash", "-c", script)


@pytest.mark.parametrize("option", ["--sums", "--depfile"])
def test_an_unwritable_side_output_leaves_the_earlier_build(option):
    write_project()
    run_kiln("build")
    earlier = read_tree(".")
    error = run_kiln("build", "--name", "renamed", option, "scale.c/file", status=1).stderr
    assert "scale.c is not a directory" in error
    assert read_tree(".") == earlier


def test_a_dangling_subdirectory_gives_no_output():
    write_project()
    os.mkdir("out")
    os.symlink("../missing", "out/lib")
    assert "out/lib is not a directory" in run_kiln("build", status=1).stderr
    assert os.listdir("out") == ["lib"]
