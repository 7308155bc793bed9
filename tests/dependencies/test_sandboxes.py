"""Tracing needs no privilege. Where it is impossible, a build is right and caches nothing."""

import os
import socket
import sys
from pathlib import Path

import pytest

from dependencies.helpers import wait_for_file_clock, write_compiler_wrapper, write_cpu_project
from support import BIN, contents, list_started_programs, run, write

BUILD = ["build", "kernels.yaml", "--out", "out", "--cache", "cache", "--depfile", "out.d"]
WARNING = "cannot trace which files the compilers read"
SANDBOXES = {
    "bubblewrap": "bwrap --unshare-all --uid 99 --cap-drop ALL --bind / / --proc /proc --dev /dev",
    "gVisor": f"runsc {'--rootless' * bool(os.geteuid())} --network=none --ignore-cgroups do",
}


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_tracing_works_in(sandbox, tmp_path):
    write_cpu_project()
    # gVisor keeps what is written inside it, so one script makes all the checks.
    script = f"""
        set -e; cd {tmp_path}; build() {{ {BIN}/kiln {" ".join(BUILD)}; cat out/SHA256SUMS; }}
        build >first; grep -q factor.h out.d
        echo '#define FACTOR 3' >factor.h; sleep 0.1; build >second
        ! cmp -s first second && find cache -type f | wc -l
    """
    write(".", {"script": script})
    wait_for_file_clock()
    done = run(*SANDBOXES[sandbox].split(), "sh", tmp_path / "script")
    assert WARNING not in done.stderr
    assert int(done.stdout) > 10


def is_up_to_date():
    write(".", {"Makefile": "out/bundle/index.json:\n\ttrue\ninclude out.d\n"})
    Path("out/bundle/index.json").touch()
    return run("make", "-q", status=None).returncode == 0


def test_a_build_under_another_tracer():
    write_cpu_project()
    wait_for_file_clock()
    done = run("strace", "-fo", "/dev/null", "-e", "trace=none", BIN / "kiln", *BUILD)
    assert done.stderr.count(WARNING) == 1
    assert contents("cache") == {}
    assert not is_up_to_date()
    untraced = contents("out")

    assert list_started_programs("kiln", *BUILD) != []
    assert contents("out") == untraced
    assert is_up_to_date()


def test_a_wrapper_that_asks_a_server(tmp_path):
    write_cpu_project()
    client = "import socket; socket.socket(socket.AF_UNIX).connect('server')"
    script = f'#!/bin/sh\n(cd {tmp_path} && {sys.executable} -c "{client}")\nexec $CC "$@"\n'
    env = write_compiler_wrapper(script)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("server")
        server.listen(16)
        wait_for_file_clock()
        message = run("kiln", *BUILD, env=env).stderr
        assert message.count(WARNING) == 1
        assert "connects to a server" in message
        assert not is_up_to_date()
        assert list_started_programs("kiln", *BUILD[:-2], env=env) != []
