"""The example, on each version of Bazel, with the pinned compilers: locally, then remotely."""

import contextlib
import socket
import subprocess
import time
import xml.etree.ElementTree as ElementTree

import pytest

from bazel_rules.helpers import HOME, PREBUILT, VERSIONS, pinned_compilers, workspace
from rules_support import (
    built_by_kiln,
    edit_header,
    edit_helper,
    kiln_build,
    portable_outputs,
    replace,
    switch_to_nvcc,
)
from support import contents, run

# The host's C toolchain. Neither Triton nor CUDA is in these folders.
WORKER_FOLDERS = ["/bin", "/etc/alternatives", "/lib", "/lib64", "/usr"]


@contextlib.contextmanager
def remote_executor(version, storage):
    """A cache and executor on loopback, whose actions see their inputs and WORKER_FOLDERS."""
    buildbox = HOME / f"buildstream-{version}/buildstream/subprojects/buildbox"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        buildbox / "buildbox-casd",
        f"--bind=127.0.0.1:{port}",
        f"--buildbox-run={buildbox}/buildbox-run",
        *(f"--runner-arg=--bind-mount={folder}:{folder}" for folder in WORKER_FOLDERS),
        storage,
    ]
    with open(f"{storage}.log", "w") as log:
        server = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        for _ in range(300):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        yield [f"--remote_executor=grpc://127.0.0.1:{port}", "--spawn_strategy=remote", "--jobs=2"]
    finally:
        server.terminate()
        server.wait()
        run("rm", "-rf", storage)


def outputs(bazel):
    bazel("build", ":demo", "--output_groups=bundle,sources")
    return portable_outputs(bazel.output("demo.kiln/bundle"), bazel.output("demo.kiln/include"))


@pytest.mark.parametrize("version", VERSIONS)
def test_the_example_builds_in_the_sandbox_and_on_remote_workers(version, tmp_path):
    tags = [PREBUILT, pinned_compilers()]
    with remote_executor(version, tmp_path / "cas") as remote:
        with workspace(version, "first", *tags) as bazel:
            bazel.flags = remote
            spawns = bazel.spawns("test", ":main", ":cpu_test")
            assert [spawn["mnemonic"] for spawn in spawns].count("KilnCompile") == 2
            assert {spawn["runner"] for spawn in spawns} == {"remote"}
            assert outputs(bazel) == built_by_kiln()

            switch_to_nvcc(bazel.path / "kernels")
            replace(
                bazel.path / "kernels/kernels.yaml",
                "[cpu, sm_80, sm_90a]",
                "[gfx942, sm_80, sm_90a]",
            )
            replace(bazel.path / "kernels/kernels.yaml", "cpu: scale.c", "hip: scale.py")
            assert outputs(bazel) == kiln_build(bazel.path / "kernels")

        with workspace(version, "another/folder", *tags) as bazel:
            bazel.flags = remote
            again = bazel.spawns("test", ":main", ":cpu_test")
            assert [spawn["runner"] for spawn in again] == ["remote cache hit"] * len(spawns)

            bazel.flags = []
            bazel("clean")
            check_local_builds(bazel)


def check_local_builds(bazel):
    spawns = bazel.spawns("test", ":main", ":cpu_test")
    assert {spawn["runner"] for spawn in spawns} == {"linux-sandbox"}
    assert run(str(bazel.output("main"))).stdout == "2 4 6\n"
    report = ElementTree.parse(bazel.path / "bazel-testlogs/cpu_test/test.xml")
    assert "scale" in str(report.find(".//testcase").attrib)
    assert outputs(bazel) == built_by_kiln()
    assert bazel.spawns("build", ":main") == []

    before = contents(bazel.output("demo.kiln/bundle/images"))
    edit_helper(bazel.path / "kernels")
    bazel("build", ":main")
    assert len(contents(bazel.output("demo.kiln/bundle/images")).keys() - before.keys()) == 2
    edit_header(bazel.path / "kernels")
    assert bazel("run", ":main").stdout == "3 4 5\n"

    declared = 'glob(["kernels/*"])'
    for name in ["indexing.py", "arithmetic.h"]:
        without = f'glob(["kernels/*"], exclude = ["kernels/{name}"])'
        replace(bazel.path / "BUILD.bazel", declared, without)
        assert name in bazel("build", ":main", status=1).stderr
        declared = without
