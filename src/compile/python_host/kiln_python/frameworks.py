"""Answers PyTorch's questions about the GPU from the target, or leaves them unresolved."""

from __future__ import annotations

import contextlib
import sys
import traceback
from functools import cache, reduce
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any

from . import sandbox
from .unresolved import UnresolvedError, get_package, is_user_frame

# Whether these are installed says nothing about the machine on which the kernel will run.
GPU_PACKAGES = {"torch", "jax", "tensorflow", "cupy", "cuda", "pycuda", "pynvml", "amdsmi"}
DEVICE_MODULES = ["cuda", "version", "accelerator", "xpu", "mps", "backends"]
MISSING_TORCH = UnresolvedError(
    "it needs PyTorch, which is not installed for the toolchain's Python", kind="import"
)
# Native code raises no audit events, so its entry points are intercepted.
NATIVE_CALLS = {
    "cuda._lazy_init": "uses the GPU",
    "distributed.init_process_group": "uses the network",
    **dict.fromkeys(["save", "jit.save", "jit.RecursiveScriptModule.save"], "saves a file"),
}

# The attributes that the target determines, such as "torch.version.hip".
answers: dict[str, Any] = {}
# The variables and functions that are derived from those.
target_dependent_names: set[str] = set()


class DeviceModule(ModuleType):
    def __getattribute__(self, name: str) -> Any:
        frame = sys._getframe(1)
        package = get_package(frame)
        is_internal = package in ("torch", __package__) or package in sys.stdlib_module_names
        if name.startswith("__") or is_internal or not sandbox.is_enabled:
            return super().__getattribute__(name)
        if (path := f"{self.__name__}.{name}") not in answers:
            UnresolvedError(f"it asks {path} about this machine").throw()
        target_dependent_names.update(
            it.f_code.co_name for it, _ in traceback.walk_stack(frame) if is_user_frame(it)
        )
        target_dependent_names.add(name)
        return answers[path]


class MissingTorch(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name != "__version__":
            raise AttributeError(name)
        MISSING_TORCH.throw()


@cache
def is_torch_installed() -> bool:
    return PathFinder.find_spec("torch") is not None


@cache
def create_missing_torch() -> ModuleType:
    torch = MissingTorch("torch")
    vars(torch).update({name: DeviceModule(f"torch.{name}") for name in DEVICE_MODULES})
    return torch


def restrict_torch(torch: Any) -> None:
    for path, description in NATIVE_CALLS.items():
        *owners, name = path.split(".")
        with contextlib.suppress(AttributeError):
            sandbox.forbid(reduce(getattr, owners, torch), name, description)
    for name in DEVICE_MODULES:
        if isinstance(module := vars(torch).get(name), ModuleType):
            module.__class__ = type("DeviceModule", (DeviceModule, type(module)), {})
