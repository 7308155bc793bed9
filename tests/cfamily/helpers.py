"""Writes small manifests, and reads what they compile to."""

import json
from pathlib import Path

import yaml

from support import ROOT, TOOLCHAIN, run, tool_path

DATA = ROOT / "tests/data"

# What a kernel needs for each compiler, and its source's name.
COMPILERS = {
    "nvcc": {"targets": ["sm_90a"], "source": "k.cu", "block": [32]},
    "nvrtc": {"targets": ["sm_90a"], "source": "k.cu", "block": [32], "compiler": "nvrtc"},
    "hip": {"targets": ["gfx90a"], "source": "k.hip", "block": [64]},
    "c++": {"targets": ["cpu"], "source": "k.cpp", "flags": ["-D__global__=", "-D__device__="]},
    "c": {"targets": ["cpu"], "source": "k.c", "flags": ["-D__global__=", "-D__device__="]},
}


def manifest(kernels, folder="."):
    targets = sorted({target for kernel in kernels.values() for target in kernel["targets"]})
    text = yaml.safe_dump({"name": "lib", "targets": targets, "kernels": kernels}, sort_keys=False)
    Path(folder).mkdir(parents=True, exist_ok=True)
    (Path(folder) / "kernels.yaml").write_text(text)


def project(compiler, code, /, folder=".", **keys):
    """A manifest with one kernel, `k`, and its source."""
    kernel = {**COMPILERS[compiler], "args": {"x": "fp32*"}, "grid": [1], **keys}
    manifest({"k": kernel}, folder)
    source = Path(folder) / kernel["source"]
    source.parent.mkdir(parents=True, exist_ok=True)
    source.write_bytes(code if isinstance(code, bytes) else code.encode())


def compile_here(*arguments, out="bundle", **options):
    """The variants of every function."""
    run("compile-kernel", "kernels.yaml", "--out", out, *arguments, **options)
    index = json.loads((Path(options.get("cwd", ".")) / out / "index.json").read_text())
    return [variant for function in index["functions"] for variant in function["variants"]]


def refusal(*arguments, **options):
    """The message of a build that must fail, and leave nothing."""
    done = run(
        "compile-kernel", "kernels.yaml", "--out", "refused", *arguments, status=1, **options
    )
    assert not Path("refused").exists()
    return done.stderr


def image(variant, out="bundle"):
    return Path(out) / "images" / "{sha256}.{kind}".format(**variant["image"])


def sizes(variant):
    return [param["size"] for param in variant["params"]]


def toolchain_with(**changes):
    """The environment for a toolchain that differs from the usual one."""
    tools = {key: tool_path(key) for key in yaml.safe_load(TOOLCHAIN.read_text())} | changes
    path = Path("toolchain.yaml").absolute()
    path.write_text(yaml.safe_dump({key: str(value) for key, value in tools.items()}))
    return {"KILN_TOOLCHAIN": path}
