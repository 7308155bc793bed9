"""A kernel sees what a real import would give it, or the build stops."""

import os
import py_compile
from pathlib import Path

import pytest

from support import INSTALLED, run, tool_path, write
from triton_kernels.helpers import (
    FILL,
    HEAD,
    RIGHT,
    VERSIONS,
    WRONG,
    build,
    error,
    holds,
    manifest,
    source,
    toolchain_with,
)

C = "tl.constexpr"
CONFIG = f"{HEAD}VALUE = {C}(WRONG)\ndef choose(v):\n    global VALUE\n    VALUE = {C}(v)\n"

# The kernel's file before the kernel, then the other files.
EVALUATED = {
    "unreached torch and GPU code": f"""
        import torch, os
        from missing_package import thing
        DEVICE = triton.runtime.driver.active.get_active_torch_device()
        assert torch.cuda.is_available()
        VALUE = {C}(RIGHT)
        class Op(torch.autograd.Function): pass
        raise SystemExit("needs a GPU")
        """,
    "torch only in an annotation and a dead branch": f"""
        import torch
        def pick(x: torch.Tensor = None) -> torch.dtype:
            return RIGHT if x is None else torch.numel(x)
        VALUE = {C}(pick())
        """,
    "rebinding in order": f"A = RIGHT\nB = A\nA = WRONG\nVALUE = {C}(B + A - WRONG)",
    "mutation through an alias": f"T = [WRONG]\nU = T\nU.insert(0, RIGHT)\nVALUE = {C}(T[0])",
    "mutation of a deleted name": f"T = [0]\nf = T.append\nf(RIGHT)\nVALUE = {C}(T[-1])\ndel T",
    "a seed": f"""
        import random
        random.seed(7)
        VALUE = {C}(RIGHT if random.random() == random.Random(7).random() else WRONG)
        """,
    "a registering decorator": f"""
        TABLE = {{"v": WRONG}}
        def register(f):
            TABLE["v"] = f()
        @register
        def unrelated():
            return RIGHT
        VALUE = {C}(TABLE["v"])
        """,
    "a class that changes itself": f"""
        class Settings:
            v = WRONG
            @classmethod
            def use(cls, v):
                cls.v = v
        Settings.use(RIGHT)
        VALUE = {C}(Settings.v)
        """,
    "a class that is passed to a function": f"""
        class Settings:
            v = WRONG
        def configure(target):
            target.v = RIGHT
        configure(Settings)
        VALUE = {C}(Settings.v)
        """,
    "a class that a loop changes": f"""
        class Settings:
            v = WRONG
        for each in [Settings]:
            setattr(each, "v", RIGHT)
        VALUE = {C}(Settings.v)
        """,
    "a module that is passed to a function": (
        f"import config\ndef use(m):\n    m.v = RIGHT\nuse(config)\nVALUE = {C}(config.v)",
        {"config.py": "v = WRONG"},
    ),
    "a module under another name": (
        f"import config\nother = config\nother.v = RIGHT\nVALUE = {C}(config.v)",
        {"config.py": "v = WRONG"},
    ),
    "a function under another name": CONFIG + "other = choose\nother(RIGHT)",
    **{
        f"a result in a cache of size {size}": f"""
            import functools
            @functools.lru_cache({size})
            def settings():
                return {{"v": WRONG}}
            mine = settings()
            mine["v"] = RIGHT
            VALUE = {C}(settings()["v"])
            """
        for size in (None, 4)
    },
    "a cached number that unreached code uses too": f"""
        import functools, torch
        @functools.lru_cache
        def size():
            return RIGHT
        BUFFER = torch.empty(size())
        VALUE = {C}(size())
        """,
    "a callback": CONFIG + "list(map(choose, [RIGHT]))",
    "a function with global": CONFIG + "choose(RIGHT)",
    "globals()": f"VALUE = {C}(WRONG)\nglobals()['VAL' + 'UE'] = {C}(RIGHT)",
    "a main block": f"VALUE = {C}(RIGHT)\nif __name__ == '__main__':\n    VALUE = {C}(WRONG)",
    "the environment that the file sets": f"""
        import os
        os.environ.setdefault("V", "RIGHT")
        VALUE = {C}(int(os.environ.get("V", WRONG)))
        """,
    "the target": f"""
        arch = triton.runtime.driver.active.get_current_target().arch
        VALUE = {C}(RIGHT if arch == 90 else WRONG)
        """,
    "a helper that the file sets up": (
        "import config\nconfig.choose(RIGHT)\nfrom config import VALUE",
        {"config.py": CONFIG},
    ),
    "a helper that another import patches": (
        "import setup\nfrom config import VALUE",
        {
            "config.py": CONFIG,
            "setup.py": "import torch\nimport patches",
            "patches.py": f"{HEAD}import config as c\nc.VALUE = {C}(RIGHT)",
        },
    ),
    "a helper that another import calls": (
        "from setup import launch\nfrom config import VALUE",
        {"config.py": CONFIG, "setup.py": "from config import choose as c\nc(RIGHT)\nlaunch = 1"},
    ),
    "a path and a variable that another import sets": (
        f"import os, setup\nfrom config import BASE\nVALUE = {C}(BASE + int(os.getenv('MORE', 1)))",
        {
            "setup.py": "import os, sys\nsys.path.append('lib')\nos.environ['MORE'] = '0'",
            "lib/config.py": "BASE = RIGHT",
        },
    ),
    "a registering base class": f"""
        TABLE = [WRONG]
        class Base:
            def __init_subclass__(cls):
                TABLE.append(RIGHT)
        class Unrelated(Base): pass
        VALUE = {C}(TABLE[-1])
        """,
    "a star import": (
        f"VALUE = {C}(WRONG)\nfrom config import *",
        {"config.py": f"{HEAD}import torch\n__all__ = ['VALUE', 'torch']\nVALUE = {C}(RIGHT)"},
    ),
    "a helper that fails to import": (
        f"try:\n    from fast import VALUE\nexcept ImportError:\n    VALUE = {C}(RIGHT)",
        {"fast.py": f"{HEAD}import missing_package\nVALUE = {C}(WRONG)"},
    ),
    "sys.path": (
        "import os, sys\nsys.path.insert(0, os.path.dirname(__file__) + '/lib')\n"
        "from config import VALUE",
        {"config.py": CONFIG, "lib/config.py": f"{HEAD}VALUE = {C}(RIGHT)"},
    ),
    "a method of a shared object that another import calls": (
        f"from config import config\nimport site_config\nVALUE = {C}(config.v)",
        {
            "config.py": "import argparse\nconfig = argparse.Namespace(v=WRONG)",
            "site_config.py": "from config import config\nconfig.__setattr__('v', RIGHT)",
        },
    ),
    "a decorator named like Triton's": f"""
        def my_autotune(value):
            return lambda f: lambda: value
        @my_autotune(RIGHT)
        @staticmethod
        def get_size():
            return WRONG
        VALUE = {C}(get_size())
        """,
    "package data": (
        "import importlib.resources\n"
        f"VALUE = {C}(int(importlib.resources.files('pk').joinpath('v.txt').read_text()))",
        {"pk/__init__.py": "", "pk/v.txt": "RIGHT"},
    ),
    "an item that unfinished code only reads": f"""
        import torch
        T = {{"v": RIGHT}}
        torch.empty(T["v"])
        VALUE = {C}(T["v"])
        """,
    "a statement that takes longer than the first timeout": f"""
        import time
        VALUE = {C}(time.sleep(2.2) or RIGHT)
        """,
    "a sibling named like a standard module": (
        f"import math\nVALUE = {C}(RIGHT + math.floor(0.5))",
        {"math.py": "raise SystemExit", "triton.py": "raise SystemExit"},
    ),
}


@pytest.mark.parametrize("case", EVALUATED)
def test_a_global_has_the_value_that_an_import_gives(case):
    text, others = (EVALUATED[case], {}) if isinstance(EVALUATED[case], str) else EVALUATED[case]
    write(".", {"k.py": source(HEAD, text, FILL), **{k: source(v) for k, v in others.items()}})
    manifest()
    build()
    assert holds(RIGHT)


DOUBTFUL = {
    "a GPU query": f"import torch\nVALUE = {C}(1 if torch.cuda.device_count() else 2)",
    "a guarded query": f"""
        try:
            import torch
            VALUE = {C}(torch.cuda.device_count())
        except:
            VALUE = {C}(2)
        """,
    "a later change": f"import torch\nVALUE = {C}(1)\nif torch.version.debug:\n    VALUE = {C}(2)",
    "a changed table": f"""
        import torch
        T = {{"v": 1}}
        T.update(v=torch.cuda.device_count())
        VALUE = {C}(T["v"])
        """,
    "a call that may happen": CONFIG + "import torch\nif torch.cuda.device_count():\n    choose(1)",
    "a change through sys.modules": f"""
        import sys, torch
        VALUE = {C}(1)
        sys.modules[__name__].VALUE = {C}(torch.cuda.device_count())
        """,
    "the only assignment, after another way to a value": f"""
        import torch
        globals()["VALUE"] = {C}(1)
        if torch.cuda.device_count():
            VALUE = {C}(2)
        """,
    "a test for None": f"import torch\nN = torch.x\nVALUE = {C}(int(globals().get('N') is None))",
    "a fallback for a name that one branch defines": f"""
        import torch
        if torch.cuda.device_count():
            N = 1
        try:
            VALUE = {C}(N)
        except NameError:
            VALUE = {C}(2)
        """,
    "an import after a bare except": f"""
        import importlib, torch
        VALUE = {C}(1)
        try:
            torch.x
        except:
            importlib.import_module("patch")
        """,
    "a seed": f"import random, torch\nrandom.seed(torch.x)\nVALUE = {C}(random.getrandbits(8))",
    "a context variable": f"""
        import contextvars, torch
        size = contextvars.ContextVar("size", default=1)
        size.set(torch.x)
        VALUE = {C}(size.get())
        """,
    "a library's list": f"import sys, torch\nsys.argv.append(torch.x)\nVALUE = {C}(len(sys.argv))",
    "a frozen dataclass": f"""
        import dataclasses, torch
        @dataclasses.dataclass(frozen=True)
        class Config:
            size: int
        config = Config(1)
        object.__setattr__(config, "size", torch.x)
        VALUE = {C}(config.size)
        """,
    "a reload": f"""
        import importlib, torch, settings
        if torch.x:
            importlib.reload(settings)
        VALUE = {C}(settings.SIZE)
        """,
    "a file that was to be written": f"""
        open("k.yaml", "r+").write("1")
        VALUE = {C}(len(open("k.yaml").read()))
        """,
    "the driver": f"VALUE = {C}(triton.runtime.driver.active.get_current_stream(0))",
    "another program": f"import subprocess\nVALUE = {C}(subprocess.call('true'))",
    "a device file": f"import os\nVALUE = {C}(int(os.path.exists('/dev/nvidia0')))",
}


@pytest.mark.parametrize("case", DOUBTFUL)
def test_a_global_that_depends_on_the_machine_is_never_guessed(case):
    modules = {"patch.py": "import k\nk.VALUE = 2", "settings.py": "SIZE = 1"}
    write(".", {"k.py": source(HEAD, DOUBTFUL[case], FILL), **modules})
    manifest()
    message = error()
    assert "cannot evaluate `VALUE`" in message and "--> k.py:" in message


def test_the_manifest_can_give_a_global_that_depends_on_the_machine():
    text = f"import torch\nBIG = torch.cuda.device_count()\nVALUE = {C}(RIGHT if BIG else WRONG)"
    write(".", {"k.py": source(HEAD, text, FILL)})
    manifest()
    assert "give `BIG` its value under `constants`" in error()
    manifest(constants={"BIG": True})
    build()
    assert holds(RIGHT)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_default_that_depends_on_the_machine_must_be_given(version):
    kernel = """
        import torch
        limits = torch.cuda.get_device_properties(0)
        @triton.jit
        def fill(out, A: tl.constexpr = 1, MOST: tl.constexpr = limits.most, B: tl.constexpr = 2):
            tl.store(out, MOST + 2 * A - B)
        """
    write(".", {"k.py": source(HEAD, kernel)})
    manifest()
    assert "`fill` needs `MOST`, which" in error(*toolchain_with(version))
    manifest(constants={"MOST": RIGHT})
    build(*toolchain_with(version))
    assert holds(RIGHT)


@pytest.mark.parametrize("version", VERSIONS)
def test_an_unknown_global_matters_only_where_the_kernel_uses_it(version):
    kernel = """
        import torch
        from missing_package import store
        LIMIT = tl.constexpr(torch.cuda.device_count())
        @triton.jit
        def fill(out, LIMITED: tl.constexpr):
            if LIMITED:
                tl.store(out, LIMIT)
            else:
                tl.store(out, RIGHT)
        """
    write(".", {"k.py": source(HEAD, kernel)})
    manifest(constants={"LIMITED": False})
    build(*toolchain_with(version))
    assert holds(RIGHT)
    manifest(constants={"LIMITED": True})
    assert "cannot evaluate `LIMIT`" in error(*toolchain_with(version))


def test_the_target_answers_queries_and_the_manifest_can_override_them():
    text = f"""
        import torch
        IS_HOPPER = torch.cuda.is_available() and torch.cuda.get_device_capability() == (9, 0)
        properties = torch.cuda.get_device_properties(torch.cuda.current_device())
        IS_CDNA = torch.version.hip is not None and properties.warp_size == 64
        VALUE = {C}(RIGHT if IS_HOPPER or IS_CDNA else WRONG)
        """
    write(".", {"k.py": source(HEAD, text, FILL)})
    manifest(targets=["sm_90a", "gfx942"])
    build()
    assert holds(RIGHT)
    manifest(constants={"IS_HOPPER": False})
    build()
    assert holds(WRONG)


@pytest.mark.parametrize("has_torch", [False, True])
def test_unguarded_script_code_neither_stops_the_build_nor_affects_the_machine(has_torch):
    script = """
        import argparse, os, pathlib, shutil, socket, subprocess, sys, torch
        parser = argparse.ArgumentParser()
        parser.add_argument("model")
        arguments = parser.parse_args()
        name = input()
        out = torch.zeros(1, device="cuda")
        fill[(1,)](out)
        fill[(1,)](None)
        open("data/weights", "w").write("overwritten")
        torch.save({}, "data/weights")
        pathlib.Path("data/new").touch()
        os.remove("data/weights")
        shutil.rmtree("data")
        subprocess.run(["/bin/touch", "data/started"])
        socket.socket(socket.AF_UNIX).bind("data/socket")
        while True:
            try:
                sum(range(1000))
            except:
                pass
        sys.exit(1)
        os._exit(1)
        """
    write(".", {"k.py": source(HEAD, f"VALUE = {C}(RIGHT)", FILL, script), "data/weights": "1"})
    if has_torch:
        (packages,) = INSTALLED.glob("record/lib/python3.??/site-packages")
        manifest(includes=[str(packages)])
    else:
        manifest()
    build()
    assert holds(RIGHT)
    assert os.listdir("data") == ["weights"] and Path("data/weights").read_text() == "1"


@pytest.mark.parametrize("version", VERSIONS)
def test_an_autotuner_is_recognized_by_identity_and_may_be_unresolved(version):
    kernel = """
        import torch
        i = torch.zeros(1)
        def tune(configs):
            return triton.autotune(configs, key=[])
        @tune([triton.Config({}, count) for count in range(torch.cuda.device_count())])
        @triton.jit
        def fill(out):
            i = tl.program_id(0)
            if i == 0:
                tl.store(out + i.to(tl.int64), RIGHT)
        """
    write(".", {"k.py": source(HEAD, kernel)})
    manifest()
    build(*toolchain_with(version))
    assert holds(RIGHT)


def test_a_subpackage_named_like_a_standard_module():
    files = {
        "__init__.py": "",
        "config.py": source(HEAD, f"VALUE = {C}(RIGHT)"),
        "random/__init__.py": "",
        "random/k.py": source(HEAD, "from pkg.config import VALUE", FILL),
    }
    write("pkg", files)
    manifest(source="pkg/random/k.py")
    build()
    assert holds(RIGHT)


@pytest.mark.parametrize(
    ("start", "found", "absent"), [("", "RIGHT", "WRONG"), ("from . import fast", "WRONG", "RIGHT")]
)
def test_only_a_script_finds_its_neighbours_in_a_package_by_bare_names(start, found, absent):
    choice = f"try:\n    from fast import V\nexcept ImportError:\n    V = {absent}\nVALUE = {C}(V)"
    files = {"__init__.py": "", "fast.py": source(f"V = {found}")}
    write("pkg", {**files, "k.py": source(HEAD, start, choice, FILL)})
    manifest(source="pkg/k.py")
    build()
    assert holds(RIGHT)


def test_a_package_with_relative_imports_and_placeholders_for_triton():
    compat = """
        import torch
        if torch.cuda.device_count():
            import triton
            import triton.language as tl
        else:
            triton = tl = None
        """
    kernel = """
        from .. import helpers
        from ..compat import tl, torch, triton
        if torch.cuda.device_count():
            @triton.autotune([triton.Config({}, w) for w in torch.warps()], key=[])
            @triton.jit
            def fill(out):
                tl.store(out, helpers.value())
        """
    helpers = HEAD + "@triton.jit\ndef value():\n    return RIGHT"
    files = {
        "__init__.py": "import torch\nfrom .ops.k import fill",
        "compat.py": compat,
        "helpers/__init__.py": "from .value import value",
        "helpers/value.py": helpers,
        "ops/__init__.py": "",
        "ops/k.py": kernel,
    }
    write("src/pkg", {name: source(text) for name, text in files.items()})
    manifest(source="src/pkg/ops/k.py")
    build("--depfile", "deps")
    assert holds(RIGHT)
    assert "src/pkg/helpers/value.py" in Path("deps").read_text()


def test_an_installed_package_that_imports_torch_is_evaluated_in_part():
    run(tool_path("python"), "-m", "venv", "--without-pip", "env")
    (packages,) = Path("env").glob("lib/*/site-packages")
    (pinned,) = tool_path("python").parent.parent.glob("lib/*/site-packages")
    (packages / "triton").symlink_to(pinned / "triton")
    library = source(HEAD, f"import torch\nVALUE = {C}(RIGHT)")
    write(packages, {"library/__init__.py": "import torch", "library/ops.py": library})
    kernel = source(HEAD, "from library.ops import VALUE", FILL)
    write(".", {"k.py": kernel, "t.yaml": "python: env/bin/python"})
    manifest()
    build("--toolchain", "t.yaml")
    assert holds(RIGHT)


def test_includes_are_import_roots_and_files_do_not_share_modules():
    files = {f"{folder}/k.py": source(HEAD, "from config import VALUE", FILL) for folder in "ab"}
    files["a/config.py"] = source(HEAD, f"VALUE = {C}(RIGHT)")
    files["shared/config.py"] = source(HEAD, f"VALUE = {C}(WRONG)")
    kernel = "entry: fill, args: {out: i32*}, grid: [1], includes: [shared]"
    kernels = "".join(f"\n  {name}: {{source: {name}/k.py, {kernel}}}" for name in "ab")
    write(".", {**files, "k.yaml": f"name: k\ntargets: [sm_80]\nkernels:{kernels}"})
    build("--jobs", "1")
    assert len(os.listdir("bundle/images")) == 2


def test_a_helper_beside_a_links_target_is_not_found():
    helper = source(HEAD, f"VALUE = {C}(RIGHT)")
    write("real", {"k.py": source(HEAD, "from helper import VALUE", FILL), "helper.py": helper})
    Path("k.py").symlink_to("real/k.py")
    manifest()
    message = error()
    assert "there is no helper.py in" in message and "from helper import VALUE" in message


def test_a_stale_pyc_is_not_run():
    write(".", {"k.py": source(HEAD, "from config import VALUE", FILL)})
    write(".", {"config.py": source(HEAD, f"VALUE = {C}(WRONG)")})
    py_compile.compile("config.py", invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    write(".", {"config.py": source(HEAD, f"VALUE = {C}(RIGHT)")})
    manifest()
    build()
    assert holds(RIGHT)


def test_a_file_as_windows_saves_it_with_an_awkward_name():
    text = source(HEAD, f"VALUE = {C}(RIGHT)  # é", FILL).replace("\n", "\r\n")
    write(".", {"mes noyaux é/copy.v2.py": text.encode("utf-8-sig")})
    manifest(source="mes noyaux é/copy.v2.py")
    build()
    assert holds(RIGHT)


@pytest.mark.gpu
def test_an_installed_torch_gives_constants_but_says_nothing_of_the_gpu():
    manifest()
    text = f"import torch\nVALUE = {C}(RIGHT + torch.iinfo(torch.int8).max - 127)"
    write(".", {"k.py": source(HEAD, text, FILL)})
    build()
    assert holds(RIGHT)
    write(".", {"k.py": source(HEAD, DOUBTFUL["a GPU query"], FILL)})
    assert "it asks torch.cuda.device_count" in error()
