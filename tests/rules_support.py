"""What the tests of the Bazel, Nix, Make and CMake rules share: one project, and two edits."""

import functools
import shutil
import tempfile
from pathlib import Path

from support import ROOT, contents, run, tool_path

EXAMPLE = ROOT / "examples/make"
ASCEND_EXAMPLE = ROOT / "examples/ascend"
ASCEND_STAND_IN = ROOT / "tests/ascend/cann"
ASCEND_FLAGS = ["--aiv-num=48", "--ub-size=196608"]


def copy_example(name, folder):
    """Copies an example without what a developer has built in it."""
    built = shutil.ignore_patterns("build", "bazel-*", "result*", "*.lock", "__pycache__")
    shutil.copytree(ROOT / "examples" / name, folder, ignore=built, dirs_exist_ok=True)
    return Path(folder).absolute()


def replace(path, old, new):
    text = Path(path).read_text()
    assert old in text, f"{path} has no {old!r}"
    Path(path).write_text(text.replace(old, new))


def edit_helper(kernels):
    """Changes the Triton images, through a file that the manifest does not name."""
    replace(Path(kernels, "indexing.py"), "tl.program_id(0)", "tl.program_id(1)")


def edit_header(kernels):
    """Makes the example's program print `3 4 5`, where it printed `2 4 6`."""
    replace(Path(kernels, "arithmetic.h"), "(a) * (b)", "(a) + (b)")


def switch_to_nvcc(kernels):
    replace(Path(kernels, "kernels.yaml"), "compiler: nvrtc", "compiler: nvcc")


def portable_outputs(bundle, include):
    """What must not depend on the build system."""
    return {**contents(bundle), **contents(include)}


def kiln_build(kernels, tuning=None, *flags):
    """The `portable_outputs` of `kiln build`, which keeps no demo.c of its own."""
    tuned = ["--tuning", tuning] if tuning else []
    with tempfile.TemporaryDirectory() as out:
        run("kiln", "build", Path(kernels, "kernels.yaml"), "--out", out, *tuned, *flags)
        run("gen-header", f"{out}/bundle", "--out", f"{out}/generated", *tuned)
        outputs = portable_outputs(f"{out}/bundle", f"{out}/generated")
        assert outputs["demo.h"] == Path(out, "include/demo.h").read_bytes()
    return outputs


@functools.cache
def built_by_kiln():
    outputs = kiln_build(EXAMPLE / "kernels")
    assert sum(name.startswith("images/") for name in outputs) == 5
    return outputs


def tune(kernels):
    """Makes the example CPU-only, with a slow first variant, and writes kernels/tuning.json.

    Returns the `portable_outputs` of a build that follows the file and prunes that variant.
    """
    manifest, tuning = Path(kernels, "kernels.yaml"), Path(kernels, "tuning.json")
    manifest.write_text(manifest.read_text().split("  square:")[0])
    replace(manifest, "[cpu, sm_80, sm_90a]", "[cpu]")
    replace(manifest, "BLOCK: 256", "BLOCK: 256, DELAY: [1000000, 0]")
    replace(
        Path(kernels, "scale.c"),
        "  int first",
        "  for (volatile int i = 0; i < DELAY; i++);\n  int first",
    )
    with tempfile.TemporaryDirectory() as out:
        run("kiln", "test", manifest, "--out", out, "--tune", tuning)
    outputs = kiln_build(kernels, tuning, "--prune")
    assert sum(name.startswith("images/") for name in outputs) == 1
    return outputs


def check_python_op(folder):
    """Calls the example's kernel through the package in a folder."""
    call = (
        "import numpy, demo_python; x = numpy.float32([1, 2, 3]); out = x.copy();"
        "demo_python.scale(x, out, 2.0); print(out.tolist())"
    )
    done = run(
        str(tool_path("python")), "-B", "-c", call, env={"PYTHONPATH": Path(folder).absolute()}
    )
    assert done.stdout == "[2.0, 4.0, 6.0]\n"
