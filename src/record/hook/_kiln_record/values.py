"""Describes the program's values as JSON."""

import dataclasses
import enum
import math
import re
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

# The fields of a TensorDescriptor that a manifest describes.
DESCRIPTOR_FIELDS = {"base", "shape", "strides", "block_shape"}

enum_expressions: dict[tuple[Any, ...], str | None] = {}


def is_triton(value: Any, class_name: str) -> bool:
    kind = type(value)
    return kind.__name__ == class_name and kind.__module__.startswith("triton.")


def is_size(value: Any) -> bool:
    return isinstance(value, int) and -(2**63) <= value < 2**63


def torch_tensor(value: Any) -> Any:
    """The PyTorch tensor that holds an argument's memory, or None."""
    if is_triton(value, "TensorWrapper") or is_triton(value, "TensorDescriptor"):
        value = value.base
    return value if isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ())) else None


def layout(value: Any) -> dict[str, list[int]] | None:
    if is_triton(value, "TensorDescriptor"):
        return {"shape": list(value.shape), "strides": list(value.strides)}
    tensor = torch_tensor(value)
    if tensor is None or str(tensor.layout) != "torch.strided" or tensor.is_nested:
        return None
    return {"shape": list(tensor.shape), "strides": list(tensor.stride())}


def sizes_of(value: Any) -> Any:
    """What a grid could be computed from: an integer, some integers, or a tensor's layout."""
    if is_triton(value, "constexpr"):
        value = value.value
    if is_size(value):
        return int(value)
    if isinstance(value, tuple | list):
        return list(map(int, value)) if len(value) <= 16 and all(map(is_size, value)) else None
    return layout(value)


def constant(value: Any) -> str | None:
    if is_triton(value, "constexpr"):
        value = value.value
    return str(value) if type(value) in (float, str) or is_triton(value, "dtype") else None


def list_names(namespace: dict[str, Any], depth: int) -> Iterator[tuple[str, Any]]:
    """The names in `namespace`, then the dotted names through up to `depth` modules and classes."""
    items = [(name, value) for name, value in list(namespace.items()) if name[:2] != "__"]
    yield from items
    for name, value in items if depth else ():
        if issubclass(type(value), ModuleType | type):
            members = list_names(dict(vars(value)), depth - 1)
            yield from ((f"{name}.{member}", found) for member, found in members)


def find_enum_expression(member: enum.Enum, module_globals: dict[str, Any]) -> str | None:
    """An expression that evaluates to `member` in the kernel's module."""
    key = (id(module_globals), type(member), member.name, repr(member.value))
    if key not in enum_expressions:
        enum_expressions[key] = None
        for name, value in list_names(module_globals, depth=2):
            if value is type(member):
                if (member.name or "").isidentifier():
                    enum_expressions[key] = f"{name}.{member.name}"
                elif isinstance(member.value, int):
                    enum_expressions[key] = f"{name}({member.value})"
                else:
                    enum_expressions[key] = f"{name}[{member.name!r}]"
                break
            if value is member or (is_triton(value, "constexpr") and value.value is member):
                enum_expressions[key] = enum_expressions[key] or name
    return enum_expressions[key]


def argument(value: Any, module_globals: dict[str, Any] | None = None) -> dict[str, Any]:
    """`module_globals` are the kernel's, if it takes `value` as a constexpr."""
    if is_triton(value, "constexpr"):
        value = value.value
    if isinstance(value, enum.Enum):
        if module_globals and (expression := find_enum_expression(value, module_globals)):
            # A manifest reads a name that starts with `tl.` as a dtype.
            is_dotted = re.fullmatch(r"(?!tl\.)\w+(\.\w+)+", expression, re.ASCII)
            return {"value": {"dotted_name" if is_dotted else "python": expression}}
        if not isinstance(value, int | float | str):
            kind = type(value).__name__
            return {"unsupported": f"member of an enum, {kind}, that its module does not import"}
    if isinstance(value, float) and not math.isfinite(value):
        return {"value": {"float": str(value)}}
    if value is None or isinstance(value, int | float | str):
        return {"value": value}
    if is_triton(value, "dtype"):
        return {"dtype": str(value)}
    is_descriptor = is_triton(value, "TensorDescriptor")
    for field in dataclasses.fields(value) if is_descriptor else ():
        setting = getattr(value, field.name)
        if field.name not in DESCRIPTOR_FIELDS and setting != field.default:
            return {"unsupported": f"descriptor with {field.name}={setting!r}"}
    memory = value.base if is_descriptor else value
    if not hasattr(memory, "data_ptr"):
        return {"unsupported": type(value).__name__}
    return {
        "pointer": {
            "dtype": str(memory.dtype),
            "aligned": memory.data_ptr() % 16 == 0,
            "layout": layout(value),
            "block": list(value.block_shape) if is_descriptor else None,
        }
    }
