"""With no toolchain file, the machine's compilers are found."""

import shutil
import time
from pathlib import Path

import yaml

from cfamily.helpers import project
from support import BIN, run, tool_path, write

VARIABLES = ["VIRTUAL_ENV", "PYENV_VERSION", "PYENV_DIR", "CUDA_HOME", "CUDA_PATH", "ROCM_PATH"]
BARE = {**dict.fromkeys([*VARIABLES, "CC", "KILN_TOOLCHAIN"]), "PATH": "/nowhere"}


def programs(*names, text="#!/bin/sh\nexit 1\n"):
    for name in names:
        write(".", {name: text})
        Path(name).chmod(0o755)


def detected(*path, **env):
    """The tools by key, with paths from the current folder."""
    env = {**BARE, "PATH": ":".join(str(Path(folder).absolute()) for folder in path), **env}
    tools = yaml.safe_load(run("kiln", "toolchain", "detect", env=env).stdout) or {}
    return {key: value.removeprefix(f"{Path.cwd()}/") for key, value in tools.items()}


def test_what_is_missing_comes_with_a_remedy():
    text = run("kiln", "toolchain", "detect", env=BARE).stdout
    assert "# cc was not found: install gcc or clang\n" in text


def test_an_active_environment_and_its_wheels_are_found():
    wheels = "my: venv/lib/python3.12/site-packages/nvidia/cu13"
    programs("bin/python3", "my: venv/bin/python", f"{wheels}/bin/nvcc", f"{wheels}/include/cuda.h")
    assert detected("bin")["python"] == "bin/python3"
    found = detected("bin", VIRTUAL_ENV="my: venv")
    assert (found["python"], found["cuda"]) == ("my: venv/bin/python", wheels)


def test_cuda_is_the_variables_or_else_that_of_nvcc():
    programs("toolkit/bin/nvcc", "toolkit/include/cuda.h", "other/bin/nvcc")
    Path("bin").mkdir()
    Path("bin/nvcc").symlink_to("../toolkit/bin/nvcc")
    assert detected("bin")["cuda"] == "toolkit"
    assert detected("bin", CUDA_HOME="other")["cuda"] == "other"
    assert detected("bin", CUDA_HOME="stale")["cuda"] == "toolkit"


def test_pyenv_is_followed_without_running_it():
    versions = ["3.10.2", "3.12.9", "3.12.10", "3.13.0"]
    programs("pyenv/shims/python3", *(f"pyenv/versions/{v}/bin/python3" for v in versions))

    def version(**env):
        return detected("pyenv/shims", **env)["python"].split("/")[2]

    write(".", {"pyenv/version": "3.10.2\n"})
    assert version() == "3.10.2"
    write(".", {".python-version": "3.12\r\n"})
    assert version() == "3.12.10"
    assert version(PYENV_VERSION="3.13.0:3.10.2") == "3.13.0"


def test_another_managers_shim_is_asked():
    programs("asdf/shims/python3", text='#!/bin/sh\nexec "$CHOSEN" "$@"\n')
    python = tool_path("python")
    assert detected("asdf/shims", CHOSEN=python)["python"] == str(python)


def test_the_newest_clang_and_the_named_cc_win():
    programs("bin/clang", "bin/clang-18", "bin/clang-20", "bin/cc", "bin/gcc-14")
    found = detected("bin", CC="gcc-14", ROCM_PATH=".")
    assert (found["clang"], found["cc"]) == ("bin/clang-20", "bin/gcc-14")


def test_a_build_says_what_it_found_and_a_repeat_starts_nothing():
    project("nvrtc", "__global__ void k(float* x) {}")
    env = {**BARE, "PATH": "/usr/bin", "CUDA_HOME": tool_path("cuda")}
    build = ["build", "kernels.yaml", "--out", "out"]
    time.sleep(0.03)
    terminal = run(
        shutil.which("script"), "-qec", " ".join([str(BIN / "kiln"), *build]), "log", env=env
    )
    assert f"cuda: {tool_path('cuda')}" in terminal.stdout
    assert "python" not in terminal.stdout.replace(str(tool_path("cuda")), "")
    run(shutil.which("strace"), "-fe", "trace=execve", "-o", "trace", BIN / "kiln", *build, env=env)
    assert Path("trace").read_text().count("execve(") == 1


def test_a_description_is_a_toolchain_file():
    project("nvcc", "__global__ void k(float* x) {}")
    env = {**BARE, "PATH": "/usr/bin", "CUDA_HOME": tool_path("cuda")}
    write(".", {"found.yaml": run("kiln", "toolchain", "detect", env=env).stdout})
    run("compile-kernel", "kernels.yaml", "--out", "out", "--toolchain", "found.yaml", env=BARE)
    assert Path("out/index.json").is_file()
