"""A forked process that imports one source file for one target, and answers requests about it."""

from __future__ import annotations

import gc
import inspect
import json
import os
import re
import sys
import traceback
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO

import triton
import triton.language as tl
from kiln_python import sandbox
from kiln_python.effects import ANY_NAME, overridable_names
from kiln_python.errors import explain_failure, find_user_location
from kiln_python.importer import import_file
from kiln_python.unresolved import UnresolvedError, raised_errors, user_namespaces
from triton.compiler import CompilationError

from . import constants, decorators, hooks, stages, target
from .decorators import unwrap_kernel
from .faults import Fault, Position, convert_unresolved, describe, position
from .signature import Signature, python_value

Request = dict[str, Any]
# In seconds, for each top-level statement. The longer one applies if a kernel needs its result.
SHORT_TIMEOUT, LONG_TIMEOUT = 2, 30


class Restart(BaseException):
    """Asks for a new worker, which imports the file with the options in `args[0]`."""


class Worker:
    def __init__(self) -> None:
        self.module: ModuleType | None = None
        self.options: dict[str, Any] = {}
        self.entries: dict[str, Any] = {}
        self.compilation: stages.Compilation | None = None

    def serve(self, requests: BinaryIO, replies: BinaryIO) -> None:
        for line in requests:
            kind, directory, request, options = json.loads(line)
            image = b""
            try:
                if kind == "finish":
                    assert self.compilation
                    reply, image = self.compilation.finish(request["linker"])
                else:
                    if not self.module:
                        self.import_source(request, str(Path(directory)), options or {})
                    with sandbox.enabled():
                        reply = self.table(request) if kind == "table" else self.lower(request)
                if raised_errors:
                    raise raised_errors[0]
                answer: dict[str, Any] = {"Ok": [reply, len(image)]}
            except BaseException as error:
                sys.stdout.flush()
                answer = {"Err": self.report_failure(error)}
            replies.write(json.dumps(answer).encode() + b"\n" + image)
            replies.flush()

    def __contains__(self, name: object) -> bool:
        """Whether the module may bind `name`. An unresolved star import may bind any."""
        return not {name, ANY_NAME}.isdisjoint(map(str.__str__, vars(self.module)))

    def report_failure(self, error: BaseException) -> dict[str, Any]:
        if isinstance(error, Restart):
            return {"restart": self.options | error.args[0]}
        is_timeout = isinstance(error, UnresolvedError) and error.kind == "timeout"
        if is_timeout and "timeout" not in self.options:
            return {"restart": self.options | {"timeout": LONG_TIMEOUT}}
        return fault_of(error).report

    def import_source(self, request: Request, directory: str, options: dict[str, Any]) -> None:
        self.options = options
        target.select_target(stages.gpu_target(request["target"]))
        decorators.install()
        os.chdir(directory)
        paths = [str(Path(directory, path)) for path in [request["source"], *request["includes"]]]
        values, scope = dict(options.get("overrides", {})), {"tl": tl, "triton": triton}
        constants.resolve({"constants": values, "optional": {}}, scope, lambda it: eval(it, scope))
        self.module = import_file(
            paths[0],
            paths[1:],
            base_directory=directory,
            overrides={name: tl.constexpr(python_value(value)) for name, value in values.items()},
            timeout=options.get("timeout", SHORT_TIMEOUT),
            scratch_directory=os.environ["TMPDIR"],
            blocks_gpu_packages=True,
        )

    def find_entry(self, request: Request) -> Any:
        if request["entry"] not in self.entries:
            path, _, row = request["entry"].partition("#")
            names, namespace = path.split("."), vars(self.module)
            if names[0] not in namespace:
                cause = f"{os.path.basename(request['source'])} defines no `{names[0]}`"
                functions = [name for name, value in namespace.items() if callable(value)]
                raise Fault(cause, key="entry", misspelt=(names[0], functions))
            value: Any = reduce(getattr, names, self.module)
            self.entries[request["entry"]] = value()[int(row)]["func"] if row else value
        return self.entries[request["entry"]]

    def apply_overrides(self, request: Request) -> None:
        """A constant that is no parameter may be for a global that the build cannot evaluate."""
        try:
            parameters = getattr(unwrap_kernel(self.find_entry(request)), "arg_names", ())
        except UnresolvedError:
            parameters = ()
            raised_errors.clear()
        # The import without overrides decides, so that the order of requests does not matter.
        names = set(self.options.get("overridable", overridable_names)).difference(parameters)
        values = request["optional"] | request["constants"]
        overrides = {name: values[name] for name in values.keys() & names}
        for name, value in overrides.items():
            path = value.get("dotted_name") if isinstance(value, dict) else None
            if path and (root := path.partition(".")[0]) not in ("tl", "triton") and root in self:
                cause = (
                    f"`{name}` replaces a global before the module runs, so it cannot be `{path}`"
                )
                raise Fault(cause, "give a literal value", key=f"constants.{name}")
        if overrides != self.options.get("overrides", {}):
            overridable = self.options.get("overridable", sorted(overridable_names))
            raise Restart({"overrides": overrides, "overridable": overridable})
        for name in overrides:
            request["constants"].pop(name, None)

    def lower(self, request: Request) -> dict[str, Any]:
        if self.compilation:
            self.compilation = None
            gc.collect()
        os.ftruncate(sys.stderr.fileno(), 0)
        self.apply_overrides(request)
        entry = self.find_entry(request)
        kernel = unwrap_kernel(entry)
        if kernel is None:
            raise Fault(
                f"`{request['entry']}` is no @triton.jit function",
                "name the kernel itself with `entry`; if it is decorated, its package may have "
                "put a placeholder for Triton, as some do when they are not installed",
                key="entry",
            )

        def format_hint(missing: list[str]) -> str:
            from . import hints

            return hints.format_hint(entry, missing)

        namespace = vars(self.module)
        constants.resolve(request, self, lambda it: eval(it, namespace))
        signature = Signature(kernel, request, format_hint)
        hooks.check_hooks(entry, kernel, signature, request)
        gpu_target = stages.gpu_target(request["target"])
        self.compilation = stages.Compilation(kernel, signature, gpu_target, request)
        return {"digest": self.compilation.digest, "passed": signature.passed}

    def table(self, request: Request) -> dict[str, Any]:
        from . import table

        return {"rows": table.rows(self.find_entry(request), unwrap_kernel)}


def fault_of(error: BaseException) -> Fault:
    if isinstance(error, Fault):
        return error
    if isinstance(error, CompilationError):
        return front_end_fault(error)
    if isinstance(error, UnresolvedError) or find_user_location(error):
        return convert_unresolved(explain_failure(error))
    traceback.print_exception(error)
    return Fault(f"Triton failed: {describe(error)}", key="kernel")


def front_end_fault(outermost: BaseException) -> Fault:
    """Triton wraps an error once for each call; the user wants the innermost in their own code."""
    functions = {
        f.src: f for f in stages.jit_functions() if id(f.fn.__globals__) in user_namespaces
    }
    error: BaseException | None = outermost
    cause, at = "", None
    while isinstance(error, CompilationError):
        if (function := functions.get(error.src)) and hasattr(error.node, "lineno"):
            at = node_position(function, error.node)
        cause = error.error_message or cause or describe(error.__cause__ or error)
        if type(error).__name__ == "CompileTimeAssertionFailure":
            cause = f"static assertion failed: {error.error_message or ''}".rstrip(": ")
        error = error.__cause__
    # Triton quotes some messages as `repr` does.
    cause = re.sub(r"""^\w*Error\w*\((['"])(.*)\1\)$""", r"\2", cause).replace("\\'", "'")
    return Fault(cause, "correct the kernel, or the types and constants that it is given", at=at)


def node_position(function: Any, node: Any) -> Position:
    """Triton counts from the `def` of the function's source, with its indentation removed."""
    lines, first = inspect.getsourcelines(function.fn)
    skipped = next(n for n, line in enumerate(lines) if line.lstrip().startswith("def "))
    indent = len(lines[skipped]) - len(lines[skipped].lstrip())
    line = first + skipped + node.lineno - 1
    end = indent + node.end_col_offset if node.end_lineno == node.lineno else None
    return position(function.fn.__globals__["__file__"], line, indent + node.col_offset, end)
