"""What can go wrong, in the form that kernelkiln shows to the user."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from kiln_python.errors import describe as describe
from kiln_python.unresolved import UnresolvedError

Position = dict[str, Any]


def position(file: str, line: int, start: int = 0, end: int | None = None) -> Position:
    """Columns count bytes. With no `end`, the rest of the line."""
    return {"file": file, "line": line, "start": start, "end": end}


class Fault(Exception):
    """An error at a position in a Python file, or else at a key of the manifest."""

    def __init__(
        self,
        cause: str,
        remedy: str = "",
        *,
        key: str = "source",
        at: Position | None = None,
        misspelt: tuple[str, Iterable[str]] | None = None,
    ) -> None:
        super().__init__(cause)
        self.report = {
            "cause": cause,
            "remedy": remedy,
            "key": key,
            "at": at,
            "misspelt": misspelt and (misspelt[0], list(misspelt[1])),
        }


def convert_unresolved(error: UnresolvedError) -> Fault:
    subject = f"`{error.name}`" if error.name else "the file"
    variable = f"`{error.origin or error.name}`" if error.origin or error.name else "the variable"
    help_text = f"a build guesses nothing; give {variable} its value under `constants`"
    at = error.location and position(*error.location)
    return Fault(f"cannot evaluate {subject}: {error.cause}", error.help_text or help_text, at=at)
