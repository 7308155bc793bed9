"""Builds the Triton workload cold, unchanged and after an edit, beside Triton's own ways."""

import json
import os
import re
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import row, side_by_side, speedup
from support import BIN, WORKLOAD, environment, run, tool_path

LOOP = Path(__file__).with_name("triton_loop.py")
PEER = "a `triton.compile` loop"
TOOLS = {
    "compile-kernel": ["compile-kernel", "layers.yaml", "--out", "bundle", "--cache", "cache-1"],
    "kiln build": ["kiln", "build", "layers.yaml", "--out", "out", "--cache", "cache-2"],
}


def variants():
    def triton_type(name):
        return "*" + name.removeprefix("const ")[:-1] if name.endswith("*") else name

    for function in json.loads(Path("bundle/index.json").read_text())["functions"]:
        for variant in function["variants"]:
            constants = {**variant.get("specialized", {}), **variant["constants"]}
            args = [a for a in function["args"] if not a.get("host") and a["name"] not in constants]
            yield {
                "kernel": function["kernel"],
                "types": {arg["name"]: triton_type(arg["type"]) for arg in args},
                "constants": constants,
                "aligned": variant["aligned"],
                "options": variant["options"],
            }


def python(*arguments):
    run(tool_path("python"), "-B", *arguments, env={"TRITON_CACHE_DIR": Path("peer").absolute()})


def compile_tool(number, variant):
    parts = [ty + ":16" * (name in variant["aligned"]) for name, ty in variant["types"].items()]
    signature = ",".join(parts + [str(int(value)) for value in variant["constants"].values()])
    options = ["-n", variant["kernel"], "-w", variant["options"]["num_warps"], "-s", signature]
    python("-m", "triton.tools.compile", "layers.py", *options, "-g", "1,1,1", "-o", f"aot{number}")


def clean():
    for folder in ["bundle", "out", "cache-1", "cache-2", "peer"]:
        shutil.rmtree(folder, ignore_errors=True)


def add_a_line():
    source = Path("layers.py")
    line = f"    alpha += {source.stat().st_size}.0\n"
    source.write_text(source.read_text().replace("    live = i < n\n", f"    live = i < n\n{line}"))


def peak_megabytes(program, *arguments):
    """Of the process itself, without the compilers that it starts."""
    peak = 0
    with subprocess.Popen([BIN / program, *arguments], env=environment()) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max([peak, *map(int, re.findall(r"Vm(?:HWM|RSS):\s*(\d+)", status))])
            time.sleep(0.005)
    assert process.returncode == 0
    return peak / 1000


def main(folder):
    shutil.copytree(WORKLOAD, folder, dirs_exist_ok=True)
    peak = max(peak_megabytes(*command) for command in TOOLS.values())
    row("layers.yaml, peak memory", f"{peak:.0f} MB", "", "", "", "under 100 MB")
    workload = list(variants())
    Path("variants.json").write_text(json.dumps(workload))
    ours = [lambda command=command: run(*command) for command in TOOLS.values()]

    def compare(work, target, **options):
        *times, theirs = side_by_side(*ours, lambda: python(LOOP, "variants.json"), **options)
        for tool, seconds in zip(TOOLS, times, strict=True):
            speedup(f"layers.yaml, {work}, `{tool}`", seconds, PEER, theirs, target)
        return times

    cores = len(os.sched_getaffinity(0))
    cold = compare("cold", "7x" if cores >= 16 else "2x", rounds=2, before=clean)
    for build in ours:
        build()
    compare("nothing changed", "20x", rounds=5)
    compare("one line added", "5x", rounds=1, before=add_a_line)

    # This tool needs a GPU.
    if shutil.which("nvidia-smi"):

        def sixteen_at_a_time():
            with ThreadPoolExecutor(16) as pool:
                list(pool.map(compile_tool, range(len(workload)), workload))

        (theirs,) = side_by_side(sixteen_at_a_time, rounds=1, before=clean)
        for tool, seconds in zip(TOOLS, cold, strict=True):
            peer = "`tools/compile.py`, 16 at a time"
            speedup(f"layers.yaml, cold, `{tool}`", seconds, peer, theirs, "14x")
