"""Checks the list that a file's `get_function_table()` returns, as ONNX Runtime defines it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .faults import Fault, position

FIELDS = {"name": str, "group": str, "sig": str, "kwargs": dict}
FORM = "each entry is a dict with name, group, func, sig and kwargs"


def rows(function: Any, unwrap: Callable[[Any], Any]) -> list[dict[str, Any]]:
    if not hasattr(function, "__code__"):
        raise Fault("get_function_table is no function", "define it with `def`")
    at = position(function.__globals__["__file__"], function.__code__.co_firstlineno)
    table = function()
    if not isinstance(table, list | tuple):
        raise Fault(f"it returns {type(table).__name__}, not a list", FORM, at=at)
    first_use: dict[int, int] = {}
    found = []
    for number, entry in enumerate(table):
        try:
            row = checked(entry, unwrap)
        except ValueError as error:
            name = entry.get("name") if isinstance(entry, dict) else None
            subject = f"entry {number}" + (f" (`{name}`)" if isinstance(name, str) else "")
            raise Fault(f"{subject} {error.args[0]}", error.args[1], at=at) from None
        first = first_use.setdefault(id(entry["func"]), number)
        found.append({**row, "entry": f"get_function_table#{first}"})
    return found


def checked(given: object, unwrap: Callable[[Any], Any]) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise ValueError(f"is a {type(given).__name__}", FORM)
    entry: dict[str, Any] = {"kwargs": {}, **given}
    for key, kind in FIELDS.items():
        if not isinstance(entry.get(key), kind):
            raise ValueError(f"needs a {kind.__name__} as its `{key}`", FORM)
    if not entry["name"] or "\0" in entry["name"] + entry["group"]:
        raise ValueError("has an empty `name`, or a NUL in its `name` or `group`", "correct it")
    kernel = unwrap(entry.get("func"))
    if kernel is None:
        raise ValueError("needs a @triton.jit function as its `func`", FORM)

    options = dict(entry["kwargs"])
    constants = options.pop("constants", None) or {}
    if not isinstance(constants, dict) or not all(isinstance(name, str) for name in constants):
        raise ValueError("has `constants` that are not keyed by name", 'write {"BLOCK": 1024}')
    for name, value in constants.items():
        if not isinstance(value, int) or not -(2**31) <= value < 2**31:
            remedy = "ONNX Runtime holds constants as C++ `int`"
            raise ValueError(f"gives the constant `{name}` the value {value!r}", remedy)
    for name, value in options.items():
        if not isinstance(value, int | str | None):
            raise ValueError(f"gives the option `{name}` the value {value!r}", "give one number")

    names = [p.name for p in kernel.params if not p.is_constexpr and p.name not in constants]
    types = [part.strip() for part in entry["sig"].split(",") if part.strip()]
    if len(types) != len(names):
        raise ValueError(
            f"has {len(types)} types in its `sig`, and `{kernel.__name__}` takes {len(names)}",
            f"give one type for each of: {', '.join(names)}",
        )
    return {
        "name": entry["name"],
        "group": entry["group"],
        "args": list(zip(names, types, strict=True)),
        "constants": constants,
        "options": options,
    }
