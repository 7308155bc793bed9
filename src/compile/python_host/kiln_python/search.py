"""Finds modules by probing paths. A directory listing would depend on every file in it."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable
from importlib.machinery import EXTENSION_SUFFIXES
from typing import NamedTuple

from .frameworks import GPU_PACKAGES

# These come from the toolchain, whatever lies beside a source file.
RESERVED = sys.stdlib_module_names | {"triton", "kiln_triton", "kiln_python"}
RELATIVE_IMPORT = re.compile(rb"(?m)^from\s*\.[\w.]*\s*import\b")
STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"

# The installed packages that run one statement at a time, like the user's own modules.
opened_packages: set[str] = set()


class ModuleLocation(NamedTuple):
    file: str | None  # None for a namespace package
    directories: list[str] | None  # None unless it is a package


def find_module(name: str, directories: Iterable[str]) -> ModuleLocation | None:
    portions = []
    for directory in directories:
        base = os.path.join(os.getcwd(), directory, name)
        if os.path.isdir(base):
            if os.path.isfile(file := f"{base}/__init__.py"):
                return ModuleLocation(file, [base])
            portions.append(base)
        for suffix in [*EXTENSION_SUFFIXES, ".py"]:
            if os.path.isfile(base + suffix):
                return ModuleLocation(base + suffix, None)
    return ModuleLocation(None, portions) if portions else None


def is_installed(path: str) -> bool:
    is_in_site = "/site-packages/" in path or "/dist-packages/" in path
    return is_in_site or path.startswith(STANDARD_LIBRARY)


def is_user_module(name: str, file: str) -> bool:
    package = name.partition(".")[0]
    is_library = is_installed(file) or package in ("torch", "triton", "kiln_triton", __package__)
    return package in opened_packages or not is_library


def open_package(name: str) -> bool:
    """Adds `name` to `opened_packages`. Returns whether that changes how it is imported."""
    if not name or name in opened_packages or name in RESERVED or name in GPU_PACKAGES:
        return False
    found = find_module(name, sys.path)
    if not found or not is_installed(found.file or f"{found.directories}"):
        return False
    opened_packages.add(name)
    # A failed import leaves behind the submodules of the packages that it removes.
    for module in sorted(sys.modules):
        if module.startswith(f"{name}.") and module.rpartition(".")[0] not in sys.modules:
            del sys.modules[module]
    return True


def locate_source(
    file: str, includes: list[str], base_directory: str
) -> tuple[str, list[str], list[str]]:
    """The module name of `file`, and the directories to search before and after the toolchain's."""

    def split(path: str) -> tuple[str, str]:
        # Links below `base_directory` are not followed, since a sandbox is made of them.
        if path == base_directory or os.path.basename(path) == "..":
            return f"{path}/..", os.path.basename(os.path.realpath(path))
        return os.path.split(path)

    def is_package(directory: str) -> bool:
        real = os.path.realpath(directory)
        name = os.path.basename(real)
        is_included = any(real.startswith(os.path.realpath(root) + "/") for root in includes)
        if not name.isidentifier() or not (
            is_included or os.path.isfile(f"{directory}/__init__.py")
        ):
            return False
        # Only a top-level package can clash with one of the toolchain's.
        return name not in RESERVED or is_package(split(directory)[0])

    directory, stem = os.path.split(file.removesuffix(".py"))
    root, parts = directory, [] if stem == "__init__" else [stem]
    while is_package(root):
        root, package = split(root)
        parts.insert(0, package)
    if root == directory:
        is_importable = stem.isidentifier() and stem not in RESERVED | GPU_PACKAGES
        is_found = is_importable and find_module(stem, [root]) == (file, None)
        return stem if is_found else "kernels_file", [root, *includes], []
    # A script finds its siblings by their bare names, and can have no relative import.
    with open(file, "rb") as source:
        may_be_script = not RELATIVE_IMPORT.search(source.read())
    return ".".join(parts), [root, *includes], [directory] * may_be_script
