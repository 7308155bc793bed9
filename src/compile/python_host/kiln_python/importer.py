"""Hooks into Python's import system, so that users' modules run one statement at a time."""

from __future__ import annotations

import builtins
import importlib
import os
import sys
from collections.abc import Sequence
from functools import reduce
from importlib.machinery import FileFinder, ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from types import ModuleType
from typing import Any

from . import effects, execution, frameworks, sandbox, search
from .errors import explain_failure
from .unresolved import (
    GuardedName,
    Namespace,
    UnresolvedError,
    get_package,
    has_handler,
    is_user_frame,
    raised_errors,
    user_namespaces,
)

import_natively = builtins.__import__
execute_natively = SourceFileLoader.exec_module


def import_file(
    file: str,
    includes: Sequence[str] = (),
    *,
    base_directory: str = "",
    overrides: Namespace | None = None,
    timeout: float = 30,
    scratch_directory: str | None = None,
    blocks_gpu_packages: bool = False,
) -> ModuleType:
    """Imports `file`, once per process. Reading an unresolved variable raises `UnresolvedError`.

    Paths are absolute, and links below `base_directory` are not followed. `overrides` replaces
    unresolved globals by name. `timeout` is in seconds, for each statement. User code can write
    only below `scratch_directory`. `blocks_gpu_packages` leaves even installed ones unresolved,
    except PyTorch.
    """
    name, roots, fallbacks = search.locate_source(file, list(includes), base_directory)
    sys.path[:] = [*roots, *sys.path, *fallbacks]
    search.opened_packages.add(name.partition(".")[0])
    effects.overrides.update(overrides or {})
    execution.timeout = timeout
    sys.path_hooks.insert(0, ProbingFinder.create)
    sys.path_importer_cache.clear()
    sys.meta_path.insert(0, GpuPackageFinder(blocks_gpu_packages))
    SourceFileLoader.exec_module = execute_module  # type: ignore[method-assign,assignment]
    builtins.__import__ = import_name  # type: ignore[assignment]
    sandbox.install(scratch_directory)
    try:
        with sandbox.enabled():
            if "." in name or file.endswith("/__init__.py"):
                return importlib.import_module(name)
            spec = spec_from_file_location(name, file, loader=SourceFileLoader(name, file))
            assert spec and spec.loader
            module = sys.modules[name] = module_from_spec(spec)
            spec.loader.exec_module(module)
            return module
    except Exception as error:
        raise explain_failure(error) from None


class ProbingFinder(FileFinder):
    @classmethod
    def create(cls, directory: str) -> ProbingFinder:
        if search.is_installed(f"{directory}/") or os.path.isfile(directory):
            raise ImportError("not a directory of the user's")
        return cls(directory)

    def find_spec(self, fullname: str, target: ModuleType | None = None) -> ModuleSpec | None:
        name = fullname.rpartition(".")[2]
        found = None if fullname in search.RESERVED else search.find_module(name, [self.path])
        if found and not found.file:
            spec = ModuleSpec(fullname, None)
            spec.submodule_search_locations = found.directories
            return spec
        return found and spec_from_file_location(fullname, found.file)


class GpuPackageFinder:
    def __init__(self, blocks_installed: bool) -> None:
        self.blocks_installed = blocks_installed

    def find_spec(self, name: str, *_: Any) -> None:
        is_searched = "." not in name and name not in search.RESERVED
        if sandbox.unresolved_search_path and is_searched and is_imported_by_user():
            sandbox.unresolved_search_path[0].throw()
        if name in frameworks.GPU_PACKAGES and is_imported_by_user():
            spec = PathFinder.find_spec(name)
            if name == "torch" and not frameworks.is_torch_installed():
                frameworks.MISSING_TORCH.throw()
            is_blocked = self.blocks_installed and name != "torch"
            if not spec or (is_blocked and search.is_installed(spec.origin or "/site-packages/")):
                cause = f"it imports {name}, which depends on the machine's GPU"
                UnresolvedError(cause, kind="import").throw()


def is_imported_by_user() -> bool:
    frame: Any = sys._getframe()
    while frame and not is_user_frame(frame):
        if get_package(frame) != __package__ and get_package(frame) not in sys.stdlib_module_names:
            return False
        frame = frame.f_back
    return frame is not None


def execute_module(loader: SourceFileLoader, module: ModuleType) -> None:
    if search.is_user_module(module.__name__, loader.path):
        execution.run_module(vars(module), loader.path)
    else:
        execute_natively(loader, module)
        if module.__name__ == "torch":
            frameworks.restrict_torch(module)


def import_name(
    name: str,
    globals: Namespace | None = None,
    locals: Any = None,
    fromlist: Sequence[str] | None = (),
    level: int = 0,
) -> Any:
    """Replaces `__import__`."""
    if globals is None or id(globals) not in user_namespaces:
        return import_natively(name, globals, locals, fromlist, level)
    package, *submodules = ("." * level + name).split(".")
    is_star = "*" in (fromlist or ())
    if package == "torch" and not frameworks.is_torch_installed():
        # An import that nothing guards succeeds wherever the module can be used at all.
        if is_star or has_handler(sys._getframe(1), across_imports=False):
            frameworks.MISSING_TORCH.throw()
        return reduce(getattr, submodules if fromlist else [], frameworks.create_missing_torch())
    arguments = name, globals, locals, ["__name__"] if is_star else fromlist, level
    error_count = len(raised_errors)
    try:
        module = import_natively(*arguments)
    except (ImportError, UnresolvedError):
        # An installed package that cannot be imported whole may still be imported in part.
        if not search.open_package(package):
            raise
        del raised_errors[error_count:]
        module = import_natively(*arguments)
    return import_star(module, globals) if is_star else module


def import_star(module: ModuleType, namespace: Namespace) -> ModuleType:
    """Copies unresolved names to `namespace`, and returns a module with the other exported ones."""
    source = vars(module)
    names = list(getattr(module, "__all__", [it for it in source if not it.startswith("_")]))
    guards = {str.__str__(key): key for key in source if isinstance(key, GuardedName)}
    exports = ModuleType(module.__name__)
    for name in map(str.__str__, names):
        if name in guards:
            type(guards[name]).bind(namespace, name, source[name], guards[name].reason)
        else:
            if name not in source:
                import_natively(module.__name__, fromlist=[name])
            vars(exports)[name] = getattr(module, name)
    vars(exports)["__all__"] = [name for name in map(str.__str__, names) if name not in guards]
    return exports
