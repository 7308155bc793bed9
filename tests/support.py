"""Runs the real binaries and compilers, as a user would."""

import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parent.parent
INSTALLED = ROOT / ".toolchain"
BIN = Path(os.environ.get("KILN_BIN", ROOT / "target/debug")).absolute()
TOOLCHAIN = Path(
    os.environ.get("KILN_TOOLCHAIN", INSTALLED / "compilers/toolchain.yaml")
).absolute()
WORKLOAD = ROOT / "benches/workload"
STRICT = ["-Wall", "-Wextra", "-Werror"]


def tool_path(key):
    """An entry of the toolchain file, such as `cuda` or `python`."""
    return TOOLCHAIN.parent / yaml.safe_load(TOOLCHAIN.read_text())[key]


def environment(**changes):
    """This process's, with our binaries first on PATH. A change to None removes the variable."""
    env = {
        **os.environ,
        "PATH": f"{BIN}:{os.environ['PATH']}",
        "KILN_TOOLCHAIN": TOOLCHAIN,
        "MAKEFLAGS": None,
        "MAKELEVEL": None,
        **changes,
    }
    return {name: str(value) for name, value in env.items() if value is not None}


def run(program, *arguments, status=0, env=None, timeout=600, **options):
    """Runs one of our binaries by name, or any program, and asserts its exit status."""
    command = [BIN / program if (BIN / program).is_file() else program, *arguments]
    done = subprocess.run(
        [str(part) for part in command],
        env=environment(**(env or {})),
        capture_output=True,
        text=True,
        timeout=timeout,
        **options,
    )
    assert status is None or done.returncode == status, (
        f"{command} exited {done.returncode}\n{done.stdout}\n{done.stderr}"
    )
    assert "panicked" not in done.stderr, done.stderr
    return done


def list_started_programs(program, *arguments, **options):
    """Runs one of our binaries, and returns the command line of each program that it starts."""
    with tempfile.NamedTemporaryFile("r", errors="replace") as log:
        script = ROOT / "tests/list_programs.py"
        run(sys.executable, script, log.name, BIN / program, *arguments, **options)
        return [line for line in log.read().splitlines()[1:] if "reaper" not in line]


def write(folder, files):
    """Writes {name: text or bytes} below a folder. Text is dedented."""
    for name, content in files.items():
        path = Path(folder) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            content = textwrap.dedent(content).lstrip("\n").encode()
        path.write_bytes(content)


def contents(folder):
    """{relative name: bytes} for every file below a folder."""
    paths = sorted(Path(folder).rglob("*"))
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths if path.is_file()}
