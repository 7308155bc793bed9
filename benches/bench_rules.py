"""A cold build of the workload under Make and under Bazel, beside `kiln build`."""

import os
import shutil

from bazel_rules.helpers import PREBUILT, VERSIONS, pinned_compilers, workspace
from measure import duration, row, side_by_side
from support import ROOT, WORKLOAD, run, write

MAKEFILE = f"""
    include {ROOT}/rules/kiln.mk
    $(call kiln_library,layers,{WORKLOAD}/layers.yaml,out/layers)
    $(call kiln_library,pointwise,{WORKLOAD}/pointwise.yaml,out/pointwise)
    all: $(layers_ARCHIVE) $(layers_SHARED) $(pointwise_ARCHIVE) $(pointwise_SHARED)
    """
CORES = len(os.sched_getaffinity(0))
BUILD = f"""
    load("@kernelkiln//rules:defs.bzl", "kiln_library")
    SRCS = glob(["workload/*"])
    SHARDS = {(CORES + 3) // 4}
    kiln_library(name = "layers", srcs = SRCS, manifest = "workload/layers.yaml", shards = SHARDS)
    kiln_library(name = "pointwise", srcs = SRCS, manifest = "workload/pointwise.yaml")
    """


def kiln_build():
    for name in ["layers", "pointwise"]:
        run(
            "kiln",
            "build",
            WORKLOAD / f"{name}.yaml",
            "--out",
            f"out/{name}",
            "--cache",
            "out/cache",
        )


def main(folder):
    run("bash", "tests/setup/bazel.sh", cwd=ROOT)
    write(folder, {"Makefile": MAKEFILE})
    with workspace(VERSIONS[-1], folder, PREBUILT, pinned_compilers()) as bazel:
        bazel.server_flags = []
        shutil.copytree(WORKLOAD, bazel.path / "workload")
        write(bazel.path, {"BUILD.bazel": BUILD})
        everything = [":all", "--output_groups=+shared_library"]

        def forget_outputs():
            """Leaves Bazel started, with the compilers fetched and the targets analysed."""
            shutil.rmtree("out", ignore_errors=True)
            bazel("clean")
            bazel("build", "--nobuild", *everything)

        # Part of starting up: the server's first build also compiles the server's own code.
        bazel("build", *everything)
        kiln, *others = side_by_side(
            kiln_build,
            lambda: run("make", f"-j{CORES}"),
            lambda: bazel("build", *everything),
            rounds=3,
            before=forget_outputs,
        )
    for system, time in zip(["Make", "Bazel"], others, strict=True):
        work, result = f"cold build under {system}", f"{time / kiln:.2f}x the time"
        row(work, duration(time), "`kiln build`", duration(kiln), result, "at most 1.3x")
