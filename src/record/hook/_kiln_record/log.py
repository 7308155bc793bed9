"""The folder through which all of a program's processes report. `events.rs` reads it."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent.parent
SETTINGS = json.loads((FOLDER / "settings.json").read_text())


def unique_name() -> str:
    """Unique across processes, and drawn from no generator that the program may have seeded."""
    return os.urandom(8).hex()


def write(kind: str, **fields: Any) -> None:
    # One unbuffered append keeps the lines of several processes apart.
    with open(FOLDER / "events.jsonl", "ab", buffering=0) as file:
        file.write(json.dumps({kind: fields}).encode() + b"\n")


@contextlib.contextmanager
def problems_of(kernel: Any) -> Iterator[None]:
    """Reports a failure to observe, which must not become the program's failure."""
    try:
        yield
    except Exception as error:
        # A program may leave a child running after `kiln record` has removed the folder.
        with contextlib.suppress(FileNotFoundError):
            write("problem", kernel=kernel.fn.__name__, cause=f"{type(error).__name__}: {error}")
