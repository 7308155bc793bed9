"""Turns a kernel's autotuner and heuristics into manifest text, for when constants are missing."""

from __future__ import annotations

import ast
import enum
import inspect
import json
import re
import textwrap
from typing import Any

from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

SHOWN_CONFIGS = 16
RESPELLINGS = [
    (r"\w+\['(\w+)'\]", r"\1"),
    (" is not None", " != null"),
    (" is None", " == null"),
    ("//", "/"),
    (r"triton\.next_power_of_2", "next_pow2"),
    (r"triton\.cdiv", "cdiv"),
]


def format_hint(entry: Any, missing: list[str]) -> str:
    lines = []
    while not isinstance(entry, JITFunction):
        if isinstance(entry, Autotuner):
            lines += format_configs(entry.configs, missing)
        entry = entry.fn
    # A heuristic is translated from its source text.
    definition: Any = ast.parse(textwrap.dedent(inspect.getsource(entry.fn))).body[0]
    for decorator in definition.decorator_list:
        for table in ast.walk(decorator):
            if isinstance(table, ast.Dict):
                lines += heuristics(table, missing)
    heading = "its decorators choose values at each launch; here the manifest does:"
    return "\n".join([heading, *lines]) if lines else ""


def format_configs(configs: list[Any], missing: list[str]) -> list[str]:
    lines = [
        f"  - {{constants: {flow(config.kwargs)}, options: "
        f"{flow({'num_warps': config.num_warps, 'num_stages': config.num_stages})}}}"
        for config in configs
        if config.kwargs.keys() & missing
    ]
    more = [f"  # and {len(lines) - SHOWN_CONFIGS} more"] if len(lines) > SHOWN_CONFIGS else []
    return ["configs:", *lines[:SHOWN_CONFIGS], *more] if lines else []


def heuristics(table: ast.Dict, missing: list[str]) -> list[str]:
    lines = []
    for key, rule in zip(table.keys, table.values, strict=True):
        if isinstance(key, ast.Constant) and key.value in missing and isinstance(rule, ast.Lambda):
            value = ast.unparse(rule.body)
            for python, ours in RESPELLINGS:
                value = re.sub(python, ours, value)
            is_test = isinstance(rule.body, ast.Compare | ast.BoolOp)
            kind, values = ("bool", "false, true") if is_test else ("i32", "…")
            spec = f"type: {kind}, value: {json.dumps(value)}, specialize: [{values}]"
            lines.append(f"  {key.value!s}: {{{spec}}}")
    return ["args:", *lines] if lines else []


def flow(values: dict[str, Any]) -> str:
    def spell(value: Any) -> str:
        if isinstance(value, enum.Enum):
            return f"{type(value).__name__}.{value.name}"
        return json.dumps(value, default=lambda other: f"tl.{other}")

    return "{" + ", ".join(f"{name}: {spell(value)}" for name, value in values.items()) + "}"
