"""Answers the questions about the GPU that the target determines. Others are unresolved."""

from __future__ import annotations

from typing import Any

from kiln_python import frameworks
from kiln_python.unresolved import UnresolvedError, UnresolvedObject
from triton.backends import backends
from triton.runtime import driver


class PartialObject:
    """Has only the given attributes and items."""

    def __init__(self, title: str, **known: Any) -> None:
        vars(self).update(known, _title=title)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        UnresolvedError(f"it asks {self._title} for `{name}`").throw()

    def __getitem__(self, name: str) -> Any:
        return getattr(self, str(name))

    def get(self, name: str, default: Any = None) -> Any:
        return self[name]


def select_target(target: Any) -> None:
    def create_query(answer: Any) -> Any:
        return lambda *_, **__: answer

    def create_opaque(subject: str) -> UnresolvedObject:
        return UnresolvedObject(UnresolvedError(f"it uses {subject}, which depends on the machine"))

    is_cuda, device = target.backend == "cuda", create_opaque("the current device")
    major, minor = (
        divmod(target.arch, 10) if is_cuda else (int(target.arch[3:-2]), int(target.arch[-2], 16))
    )
    triton_properties = PartialObject("Triton's device properties", warpSize=target.warp_size)
    active = PartialObject(
        "Triton's driver",
        get_current_target=create_query(target),
        get_current_device=create_query(device),
        # An autotuner asks for it when it is created, and never uses it here.
        get_benchmarker=create_query(None),
        utils=PartialObject(
            "Triton's driver", get_device_properties=create_query(triton_properties)
        ),
    )
    driver.set_active(active)
    for backend in backends.values():
        backend.driver.is_active = staticmethod(
            create_query(backend.compiler.supports_target(target))
        )

    properties = PartialObject(
        "the device's properties", major=major, minor=minor, warp_size=target.warp_size
    )
    version = create_opaque("the version of CUDA or ROCm")
    frameworks.answers.update(
        {
            "torch.cuda.is_available": create_query(True),
            "torch.cuda.current_device": create_query(device),
            "torch.cuda.get_device_capability": create_query((major, minor)),
            "torch.cuda.get_device_properties": create_query(properties),
            "torch.version.cuda": version if is_cuda else None,
            "torch.version.hip": None if is_cuda else version,
        }
    )
