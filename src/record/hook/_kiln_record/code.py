"""Reports functions: their syntax, and what the names in them stand for."""

import ast
import builtins
import functools
import inspect
import linecache
import os
import sys
from collections import ChainMap
from collections.abc import Mapping
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from . import log, values

# Their functions are known by name, so their code is not needed.
KNOWN_PACKAGES = {"triton", "torch", "numpy", *sys.stdlib_module_names}
# How many calls deep to follow the code around a launch.
HOST_DEPTH = 2
# The reader of the log takes no deeper JSON.
MAX_NESTING = 100

reported: dict[tuple[Any, ...], str] = {}


@functools.cache
def definitions(file: str) -> dict[tuple[str, int], list[ast.AST]]:
    """A file's functions, by the name and first line that their code objects have."""
    try:
        module = ast.parse("".join(linecache.getlines(file)))
    except SyntaxError:
        return {}
    found: dict[tuple[str, int], list[ast.AST]] = {("<module>", 1): [module]}
    for node in ast.walk(module):
        if isinstance(node, ast.Lambda):
            found.setdefault(("<lambda>", node.lineno), []).append(node)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            first_line = min(part.lineno for part in [node, *node.decorator_list])
            found[node.name, first_line] = [node]
    return found


def definition(code: CodeType) -> ast.AST | None:
    line = 1 if code.co_name == "<module>" else code.co_firstlineno
    nodes: list[Any] = definitions(code.co_filename).get((code.co_name, line), [])
    if len(nodes) > 1 and hasattr(code, "co_positions"):
        # Of the lambdas on one line, it is the one whose body an instruction spans.
        spans = set(code.co_positions())
        bodies = ((node, node.body) for node in nodes)
        nodes = [
            node
            for node, body in bodies
            if (body.lineno, body.end_lineno, body.col_offset, body.end_col_offset) in spans
        ]
    return nodes[0] if len(nodes) == 1 else None


def dotted(node: ast.AST) -> str | None:
    if isinstance(node, ast.Attribute) and (owner := dotted(node.value)):
        return f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


@functools.cache
def names_in(node: ast.AST | None) -> list[str]:
    return sorted(set(filter(None, map(dotted, ast.walk(node))))) if node else []


def look_up(node: ast.AST | None, scope: Mapping[str, Any]) -> dict[str, Any]:
    """What each dotted name in `node` holds. No property or other code of the program runs."""
    found: dict[str, Any] = {}
    for name in names_in(node):
        owner, _, last = name.rpartition(".")
        if owner in found:
            found[name] = inspect.getattr_static(found[owner], last, None)
        elif name in scope:
            found[name] = scope[name]
    return found


def sizes(node: ast.AST | None, scope: Mapping[str, Any]) -> dict[str, Any]:
    found = ((name, values.sizes_of(value)) for name, value in look_up(node, scope).items())
    return {name: size for name, size in found if size is not None}


def constants(node: ast.AST | None, scope: Mapping[str, Any]) -> dict[str, Any]:
    """The floats, texts and types that `sizes` leaves out, which a kernel compiles in too."""
    # The text already says what `tl.float32` is.
    names, language = look_up(node, scope), sys.modules["triton.language"]
    own = (name for name in names if names.get(name.rpartition(".")[0]) is not language)
    found = ((name, values.constant(names[name])) for name in own)
    return {name: text for name, text in found if text is not None}


def as_json(node: Any, depth: int = 0) -> Any:
    if depth > MAX_NESTING:
        raise RecursionError
    if isinstance(node, list):
        return [as_json(item, depth + 1) for item in node]
    if isinstance(node, ast.Constant):
        plain = node.value is None or values.is_size(node.value)
        plain = plain or (isinstance(node.value, str) and node.value.isidentifier())
        return {"kind": "Constant", "value": node.value} if plain else {"kind": "OtherConstant"}
    if not isinstance(node, ast.AST):
        return node
    fields = {name: as_json(value, depth + 1) for name, value in ast.iter_fields(node)}
    if isinstance(node, ast.Call):
        fields["lines"] = [node.lineno, node.end_lineno]
    return {**fields, "kind": type(node).__name__}


def function_in(value: Any) -> Any:
    """The function that `value` is or wraps, as `@triton.jit` does; else None."""
    if isinstance(value, staticmethod):
        return value.__func__
    if type(value) in (FunctionType, type(len), type):
        return value
    is_tritons = type(value).__module__.startswith("triton.")
    return function_in(vars(value).get("fn")) if is_tritons and callable(value) else None


def name_of(kernel: Any) -> str | None:
    """The name under which a kernel's module holds it, with or without wrappers."""

    def holds_kernel(value: Any) -> bool:
        inner = inspect.getattr_static(value, "fn", None)
        return value is kernel or (inner is not None and holds_kernel(inner))

    own_name, module = str(kernel.fn.__qualname__), dict(kernel.fn.__globals__)
    names = (name for name in [own_name, *module] if holds_kernel(module.get(name)))
    return next(names, own_name if own_name.isidentifier() else None)


def report(function: Any, depth: int = HOST_DEPTH) -> str:
    """Writes a function to the log, once, and returns its id."""
    module = str(function.__module__)
    if isinstance(function, FunctionType) and module.partition(".")[0] not in KNOWN_PACKAGES:
        return report_code(function.__code__, function.__globals__, {}, depth)
    key = (module, function.__name__)
    if key not in reported:
        reported[key] = log.unique_name()
        log.write("function", id=reported[key], module=module, name=function.__name__)
    return reported[key]


def report_frame(frame: FrameType) -> str:
    return report_code(frame.f_code, frame.f_globals, frame.f_locals, HOST_DEPTH)


def report_code(code: CodeType, module: dict[str, Any], local: Any, depth: int) -> str:
    # Code objects from different files can be equal.
    key = (code.co_filename, code, depth)
    if key in reported:
        return reported[key]
    reported[key] = log.unique_name()
    node = definition(code)
    try:
        syntax, text = (as_json(node), ast.unparse(node)) if node else (None, "")
    except RecursionError:
        syntax, text = None, ""
    # The function's own variables hide globals of the same name.
    outer = ChainMap(dict.fromkeys(code.co_varnames + code.co_cellvars + code.co_freevars), module)
    visible = look_up(node, ChainMap(local, outer, vars(builtins))) if depth else {}
    # A method of an object is left out: its first parameter is not among the call's arguments.
    functions = (
        (name, function_in(value))
        for name, value in visible.items()
        if isinstance(visible.get(name.rpartition(".")[0], sys), ModuleType | type)
    )
    callees = {name: report(function, depth - 1) for name, function in functions if function}
    log.write(
        "function",
        id=reported[key],
        module=getattr(module.get("__spec__"), "name", "__main__"),
        name=getattr(code, "co_qualname", code.co_name),
        file=os.path.abspath(code.co_filename),
        syntax=syntax,
        text=text,
        free=code.co_freevars,
        callees=callees,
        globals=sizes(node, outer),
        constants=constants(node, outer),
    )
    return reported[key]
