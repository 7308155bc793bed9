"""Describes why a statement could not finish."""

from __future__ import annotations

import copy
import os
import sys
import traceback

from .unresolved import Location, UnresolvedError, is_user_frame

TOOLCHAIN_PATH = set(sys.path)


def describe(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(type(error), error)).strip()


def find_user_location(error: BaseException) -> Location | None:
    """The innermost line of user code that `error` passed through."""
    if isinstance(error, SyntaxError) and os.path.isfile(error.filename or ""):
        return str(error.filename), error.lineno or 1
    frames = traceback.walk_tb(error.__traceback__)
    locations = [(frame.f_code.co_filename, line) for frame, line in frames if is_user_frame(frame)]
    return next((it for it in reversed(locations) if not it[0].startswith("<")), None)


def explain_failure(error: BaseException, location: Location | None = None) -> UnresolvedError:
    """`location` is used if `error` has none."""
    reason = copy.copy(error) if isinstance(error, UnresolvedError) else convert_exception(error)
    reason.location = reason.location or find_user_location(error) or location
    return reason


def convert_exception(error: BaseException) -> UnresolvedError:
    cause, help_text = describe(error), "correct the file"
    if isinstance(error, ModuleNotFoundError) and error.name:
        directories = [os.path.normpath(path) for path in sys.path if path not in TOOLCHAIN_PATH]
        cause = f"there is no {error.name.replace('.', '/')}.py in {', '.join(directories)}"
        help_text = (
            "name its directory under `includes`, or install it for the toolchain's Python; under "
            "Bazel or Nix, list it among the sources"
        )
    elif isinstance(error, ImportError) and "relative import" in cause:
        help_text = (
            "add the package's __init__.py files, or name its parent directory under `includes`; "
            "under Bazel or Nix, list them among the sources"
        )
    elif isinstance(error, ImportError) and (error.path or "").endswith("__init__.py"):
        name = cause.split("'")[1] if "'" in cause else "the module"
        help_text = f"define it, or add {name}.py; under Bazel or Nix, list it among the sources"
    elif isinstance(error, SyntaxError):
        cause = f"{type(error).__name__}: {error.msg}"
    return UnresolvedError(cause, help_text, kind="import" * isinstance(error, ImportError))
