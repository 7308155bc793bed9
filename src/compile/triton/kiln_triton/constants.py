"""Evaluates the manifest's constants that are Python expressions or dotted names."""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import Any

from .faults import Fault, describe


def resolve(
    request: dict[str, Any], namespace: Container[str], evaluate: Callable[[str], Any]
) -> None:
    """Replaces each of them in `request`, using the globals of the kernel's module."""
    for values in (request["constants"], request["optional"]):
        for name, value in values.items():
            if not isinstance(value, dict):
                continue
            if "python" in value:
                expression, help_text = value["python"], "correct the expression"
            elif "dotted_name" in value:
                expression, help_text = value["dotted_name"], "correct it, or quote it to pass text"
                if expression.partition(".")[0] not in namespace:
                    values[name] = expression
                    continue
            else:
                continue
            try:
                values[name] = {"object": evaluate(expression)}
            except Fault:
                raise
            except Exception as error:
                cause = f"cannot evaluate `{expression}` in the kernel's module: {describe(error)}"
                raise Fault(cause, help_text, key=f"constants.{name}") from None
