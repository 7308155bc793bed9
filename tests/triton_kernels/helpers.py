"""Builds small Triton kernels, and reads what came out."""

import json
import struct
import textwrap
from pathlib import Path

import yaml

from support import INSTALLED, TOOLCHAIN, list_started_programs, run, tool_path, write

HEAD = "import triton\nimport triton.language as tl\n"
FILL = "\n@triton.jit\ndef fill(out):\n    tl.store(out, VALUE)\n"
# Numbers that stand out among an image's bytes.
RIGHT, WRONG = 0x5A17C0DE, 0x0BAD0BAD
VERSIONS = ["3.3.1", "pinned", "3.9.0"]


def source(*parts):
    """Python text, with RIGHT and WRONG spelled out."""
    text = "\n".join(textwrap.dedent(part) for part in parts)
    return text.replace("RIGHT", str(RIGHT)).replace("WRONG", str(WRONG))


def manifest(kernel="fill", *, folder=".", targets=("sm_90a",), **keys):
    spec = {"source": "k.py", "args": {"out": "i32*"}, "grid": [1], **keys}
    document = {"name": "k", "targets": list(targets), "kernels": {kernel: spec}}
    write(folder, {"k.yaml": yaml.safe_dump(document, sort_keys=False)})


def build(*arguments, folder=".", status=0, **options):
    command = [f"{folder}/k.yaml", "--out", f"{folder}/bundle", *arguments]
    return run("compile-kernel", *command, status=status, **options)


def error(*arguments):
    return build(*arguments, status=1).stderr


def variants(folder="."):
    index = json.loads(Path(folder, "bundle/index.json").read_text())
    return [variant for function in index["functions"] for variant in function["variants"]]


def sources_of(variant):
    return [param["source"] for param in variant["params"]]


def images(folder="."):
    return [path.read_bytes() for path in sorted(Path(folder, "bundle/images").iterdir())]


def holds(number, folder="."):
    return all(struct.pack("<I", number) in image for image in images(folder))


def toolchain_with(version):
    """The arguments that choose a version of Triton."""
    if version == "pinned":
        return ["--toolchain", TOOLCHAIN]
    python = INSTALLED / f"triton/{version}/bin/python"
    Path("toolchain.yaml").write_text(f"python: {python}\nclang: {tool_path('clang')}\n")
    return ["--toolchain", Path("toolchain.yaml").absolute()]


def programs_started(*arguments, folder="."):
    """Builds, and counts the Pythons that it starts and the variants that it assembles."""
    command = [f"{folder}/k.yaml", "--out", f"{folder}/bundle", *arguments]
    lines = list_started_programs("compile-kernel", *command)
    return tuple(sum(word in line for line in lines) for word in [" -c ", "--gpu-name"])
