"""Writing and running the workload's test cases: the cache's gain, and peak memory."""

import shutil
import sys

from drivers import StandIn
from measure import row, side_by_side, speedup
from support import BIN, WORKLOAD, run

# A child's peak starts at its parent's size, so the parent must be small.
WATCHER = """
import os, sys
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ)
print(os.wait4(child, 0)[2].ru_maxrss)
"""


def peak_megabytes(program, *arguments, env):
    """Of the largest process that it ran, itself included."""
    done = run(sys.executable, "-S", "-c", WATCHER, BIN / program, *arguments, env=env)
    return int(done.stdout.split()[-1]) / 1000


def main(folder):
    run("kiln", "build", WORKLOAD / "layers.yaml", "--out", "out")
    command = ["gen-harness", "out/bundle", "--out", "out/tests"]
    run(*command, "--cache", "cache")
    cached, cold = side_by_side(
        lambda: run(*command, "--cache", "cache"),
        lambda: run(*command),
        before=lambda: shutil.rmtree(folder / "out/tests"),
    )
    speedup("test cases of layers.yaml, cached", cached, "with NumPy", cold, "no Python")

    # A real driver's own memory would hide ours. The stand-in runs no kernel, so every case fails.
    driver = StandIn(cuda=["9.0"], record=False)
    for tool in (command, ["smoke-run", "out"]):
        peak = peak_megabytes(*tool, env=driver.env)
        work = f"{tool[0]} on layers.yaml, peak memory without a driver's"
        row(work, f"{peak:.0f} MB", "", "", "", "under 100 MB")
