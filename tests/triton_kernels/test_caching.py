"""What is cached is what a fresh build gives, and no more is redone than must be."""

import os
import shutil
import time
from pathlib import Path

import pytest

from support import contents, tool_path, write
from triton_kernels.helpers import (
    FILL,
    HEAD,
    RIGHT,
    VERSIONS,
    WRONG,
    build,
    holds,
    images,
    manifest,
    programs_started,
    source,
    toolchain_with,
)

BRANCHES = """
    @triton.jit
    def fill(out, SIDE: tl.constexpr, UNUSED: tl.constexpr):
        if SIDE == 0:
            tl.store(out, 100)
        else:
            tl.store(out, tl.sum(tl.arange(0, 4)) + 200)
    """


def edit(path, old, new):
    """Keeps the file's size and time, as Bazel and Nix can."""
    before = os.stat(path)
    Path(path).write_text(Path(path).read_text().replace(str(old), str(new)))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_only_changed_code_is_compiled_again():
    write(".", {"k.py": source(HEAD, BRANCHES)})
    manifest(constants={"SIDE": [0, 1], "UNUSED": [1, 2]})
    cache = ["--cache", "cache"]
    assert programs_started(*cache) == (1, 2)
    assert programs_started(*cache) == (0, 0)
    edit("k.py", "@triton.jit", "# A comment.\n@triton.jit")
    assert programs_started(*cache) == (1, 0)
    edit("k.py", 200, 300)
    assert programs_started(*cache) == (1, 1)

    cached = contents("bundle")
    shutil.copytree(".", "elsewhere", ignore=shutil.ignore_patterns("cache", "bundle"))
    assert programs_started(*cache, folder="elsewhere") == (0, 0)
    for entry in Path("cache").rglob("*"):
        if entry.is_file():
            os.truncate(entry, entry.stat().st_size // 2)
    assert programs_started(*cache) == (1, 2)
    assert contents("bundle") == contents("elsewhere/bundle") == cached


HIDDEN_INPUTS = {
    "a module's attribute": ("import config", "config.VALUE", "config.py"),
    "a default argument": (
        "from config import VALUE\n@triton.jit\ndef get(v: tl.constexpr = VALUE):\n    return v",
        "get()",
        "config.py",
    ),
    "a data file": (
        "from pathlib import Path\n"
        "VALUE = tl.constexpr(int(Path(__file__).resolve().with_name('v.txt').read_text()))",
        "VALUE",
        "v.txt",
    ),
    "a data file that a library opens": (
        "import numpy\nVALUE = tl.constexpr(int(numpy.loadtxt('v.txt')))",
        "VALUE",
        "v.txt",
    ),
}


@pytest.mark.parametrize("case", HIDDEN_INPUTS)
def test_an_edit_that_tritons_own_key_misses(case):
    start, value, file = HIDDEN_INPUTS[case]
    config = source(HEAD, "VALUE = tl.constexpr(WRONG)")
    kernel = source(HEAD, start, FILL.replace("VALUE", value))
    write(".", {"k.py": kernel, "config.py": config, "v.txt": str(WRONG)})
    manifest()
    build("--cache", "cache")
    edit(file, WRONG, RIGHT)
    build("--cache", "cache", "--depfile", "deps")
    assert holds(RIGHT)
    assert file in Path("deps").read_text()


def test_a_new_file_that_shadows_a_helper():
    write(".", {"k.py": source(HEAD, "from config import VALUE", FILL)})
    write("lib", {"config.py": source(HEAD, "VALUE = tl.constexpr(WRONG)")})
    manifest(includes=["lib"])
    build("--cache", "cache")
    write("config", {"__init__.py": source(HEAD, "VALUE = tl.constexpr(RIGHT)")})
    build("--cache", "cache")
    assert holds(RIGHT)


def test_a_checkout_does_not_take_the_helpers_of_another():
    start = "import os, sys\nsys.path.append(os.path.realpath(__file__ + '/../../lib'))"
    for checkout, value in [("a", "WRONG"), ("b", "RIGHT")]:
        write(checkout, {"m/k.py": source(HEAD, start, "from config import VALUE", FILL)})
        write(checkout, {"lib/config.py": source(HEAD, f"VALUE = tl.constexpr({value})")})
        manifest(folder=f"{checkout}/m")
        build("--cache", "cache", folder=f"{checkout}/m")
    assert holds(RIGHT, "b/m")


def test_an_edit_to_triton_itself():
    environment = tool_path("python").parent.parent
    (packages,) = environment.glob("lib/python3*/site-packages")
    mine = Path("env", packages.relative_to(environment))
    shutil.copytree(packages / "triton", mine / "triton", copy_function=os.symlink)
    shutil.copytree(environment / "bin", "env/bin", symlinks=True)
    shutil.copy(environment / "pyvenv.cfg", "env")
    write(".", {"t.yaml": "python: env/bin/python", "k.py": source(HEAD, "VALUE = 0", FILL)})
    edit("k.py", "out, VALUE", "out, 1")
    manifest()
    time.sleep(0.05)
    arguments = ["--toolchain", "t.yaml", "--cache", "cache"]
    assert programs_started(*arguments) == (1, 1)
    assert programs_started(*arguments) == (0, 0)
    compiler = mine / "triton/backends/nvidia/compiler.py"
    text = compiler.read_text()
    compiler.unlink()
    compiler.write_text(text + "# Edited.\n")
    assert programs_started(*arguments) == (1, 1)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("line_info", [False, True])
def test_the_place_and_the_environment_change_no_byte(version, line_info):
    stray = {
        "TRITON_INTERPRET": "1",
        "TRITON_PTXAS_PATH": "/bin/false",
        "TRITON_DEFAULT_FP_FUSION": "0",
        "DISABLE_LLVM_OPT": "1",
        "PYTHONPATH": Path("decoys").absolute(),
    }
    write("decoys", {"triton.py": "raise SystemExit"})
    for folder, env, jobs in [("first", {}, 1), ("second/deeper", stray, 3)]:
        write(folder, {"k.py": source(HEAD, BRANCHES)})
        os.utime(f"{folder}/k.py", (jobs, jobs))
        keys = {"constants": {"SIDE": 1, "UNUSED": 1}, "line_info": line_info}
        manifest(folder=folder, targets=["sm_90a", "gfx942"], **keys)
        build("--jobs", jobs, *toolchain_with(version), folder=folder, env=env)
    assert contents("first/bundle") == contents("second/deeper/bundle")
    for image in images("first"):
        assert (b"k.py" in image) == line_info
        assert b"site-packages" not in image
