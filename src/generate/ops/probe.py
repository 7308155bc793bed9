"""Prints, as JSON, how to compile against this Python or one of its frameworks; or null."""

import importlib.util
import json
import sys
import sysconfig
from pathlib import Path

Answer = dict[str, list[str]] | None


def answer(include: Path, header: str, compile: list[str], link: list[str]) -> Answer:
    if not (include / header).exists():
        return None
    return {"compile": ["-isystem", str(include), *compile], "link": link}


def folder_of(package: str) -> Path | None:
    spec = importlib.util.find_spec(package)
    return Path(spec.origin).parent if spec and spec.origin else None


def find(framework: str) -> Answer:
    if framework == "python":
        include = Path(sysconfig.get_path("include"))
        return answer(include, "pybuffer.h", [], [])
    folder = folder_of("jaxlib" if framework == "jax" else framework)
    if not folder:
        return None
    if framework == "jax":
        return answer(folder / "include", "xla/ffi/api/ffi.h", [], [])
    config = importlib.import_module("tensorflow").sysconfig
    flags = [flag for flag in config.get_compile_flags() if not flag.startswith("-I")]
    header = "tensorflow/core/public/version.h"
    return answer(folder / "include", header, flags, config.get_link_flags())


print(json.dumps(find(sys.argv[1])))
