import json
import os
import pty
import subprocess
from pathlib import Path

import pytest

from pipeline.mixed import CPU_ONLY, build, lay_out
from support import BIN, ROOT, WORKLOAD, contents, environment, run, write

TOOLS = sorted(path.stem for path in (ROOT / "src/bin").glob("*.rs"))


@pytest.mark.parametrize("tool", TOOLS)
def test_every_tool_has_help_completions_and_a_usage_status(tool):
    text = run(tool, "--help").stdout
    assert "Example" in text
    assert "--sums" in text
    run(tool, "--no-such-flag", status=2)
    assert "missing" in run(tool, "@missing", status=2).stderr
    write(".", {"completions": run("kiln", "completions", "bash", tool).stdout.encode()})
    assert tool in run("bash", "-c", f"source completions; complete -p {tool}").stdout


def test_argument_files_and_sums():
    lay_out()
    write(".", {"arguments": b"\xef\xbb\xbfkernels.yaml\r\n--out\r\nmy bundle\r\n"})
    done = run("compile-kernel", "@arguments", *CPU_ONLY, "--sums", "logs/sums")
    assert done.stdout + done.stderr == ""
    checked = run("sha256sum", "-c", "sums", cwd="logs").stdout
    assert checked.count(": OK") == len(contents("my bundle"))


def test_only_kiln_caches_unasked(tmp_path):
    lay_out()
    home = {"XDG_CACHE_HOME": None, "HOME": tmp_path / "home"}
    run("compile-kernel", "kernels.yaml", *CPU_ONLY, "--out", "bundle", env=home)
    build(*CPU_ONLY, "--no-cache", env=home)
    assert not Path("home").exists()
    done = build(*CPU_ONLY, env=home)
    assert contents("home/.cache/kernelkiln")
    assert done.stdout + done.stderr == ""


def test_a_terminal_shows_progress():
    lay_out()
    ours, theirs = pty.openpty()
    command = [BIN / "kiln", "build", "kernels.yaml", "--out", "out", "--no-cache", *CPU_ONLY]
    subprocess.run(command, env=environment(TERM="xterm"), stderr=theirs, check=True)
    shown = os.read(ours, 1 << 16).decode()
    assert "1/1 variants" in shown
    assert "built out in" in shown


def test_inspect_shows_conditions_registers_and_sizes():
    run("kiln", "build", WORKLOAD / "layers.yaml", "--kernel", "softmax", "--out", "out")
    report = json.loads(run("kiln", "inspect", "out", "--json").stdout)
    variant = report["functions"][0]["variants"][0]
    assert variant["conditions"] == ["aligned(x, out)", "cols <= 256"]
    assert 0 < variant["registers"] <= 255
    assert report["image_bytes"] == sum(map(len, contents("out/bundle/images").values()))
    text = run("kiln", "inspect", "out").stdout
    assert "layers_softmax_fp32(const fp32* x, fp32* out, i32 stride, i32 cols, i32 rows)" in text
    assert text.count("aligned(x, out) and cols <= ") == 12
