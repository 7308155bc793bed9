"""Defines a kernel even if its defaults, or the arguments of its autotuner, are unresolved.

The manifest supplies both. What a decorator is follows from the object that it returns.
"""

from __future__ import annotations

import ast
import builtins
import inspect
import linecache
from collections.abc import Callable
from types import FrameType
from typing import Any

import triton
from kiln_python import execution
from kiln_python.effects import invalidate
from kiln_python.errors import explain_failure
from kiln_python.objects import get_attributes
from kiln_python.unresolved import UnresolvedError, UnresolvedObject, scan_predicates
from triton.runtime.autotuner import Autotuner, Heuristics
from triton.runtime.jit import JITFunction

# The parameters of `triton.autotune` that affect only how it measures.
TUNING_PARAMETERS = {
    "prune_configs_by",
    "restore_value",
    "warmup",
    "rep",
    "use_cuda_graph",
    "cache_results",
    "**",
}

# The failures of `evaluate_argument` in the current statement.
failures: dict[int, tuple[UnresolvedError, bool]] = {}
# The last line of each decorated function, by its file and first line.
last_lines: dict[tuple[str, int], int | None] = {}
tokenize_source_lines = inspect.getsourcelines


def get_source_lines(function: Any) -> tuple[list[str], int]:
    """Tokenizing each of a package's kernels would take a quarter of its import."""
    code = function.__code__ if inspect.isfunction(function) and not vars(function) else None
    if code and (last := last_lines.get((code.co_filename, code.co_firstlineno))):
        return linecache.getlines(code.co_filename)[
            code.co_firstlineno - 1 : last
        ], code.co_firstlineno
    return tokenize_source_lines(function)


def install() -> None:
    inspect.getsourcelines = get_source_lines  # type: ignore[assignment]
    execution.transforms.append(transform_statement)
    scan_predicates.append(is_scanning_globals)
    for function in (evaluate_argument, defer_decorator, remove_unresolved_defaults):
        setattr(builtins, f"__{function.__name__}__", function)


def is_scanning_globals(frame: FrameType) -> bool:
    """Triton also looks at globals that a kernel does not use, such as those that locals shadow."""
    function = frame.f_globals.get("__name__"), frame.f_code.co_name
    return (
        function == ("triton.compiler.code_generator", "__init__")
        or function[1] in ("getclosurevars", "get_capture_scope")
        or type(frame.f_locals.get("self")).__name__
        in ("ContainsReturnChecker", "DependenciesFinder")
    )


def unwrap_kernel(value: Any) -> Any:
    """The JIT function under any autotuners and heuristics, or None."""
    while value is not None and not isinstance(value, JITFunction):
        value = getattr(value, "fn", None)
    return value


def transform_statement(statement: ast.stmt, file: str) -> None:
    nodes = list(execution.walk_statements([statement], skip=ast.FunctionDef))
    # A lambda cannot see the variables of a class.
    members = [it for node in nodes if isinstance(node, ast.ClassDef) for it in node.body]
    class_variables = {
        getattr(it, "name", None) or getattr(it, "id", None)
        for member in members
        for it in (member, *getattr(member, "targets", ()), getattr(member, "target", None))
    }

    def call(function: Callable[..., Any], *arguments: ast.expr) -> ast.expr:
        node = ast.Call(ast.Name(f"__{function.__name__}__", ast.Load()), list(arguments), [])
        return ast.copy_location(node, arguments[0])

    def defer(node: ast.expr, *more: ast.expr) -> ast.expr:
        names = (it.id for it in ast.walk(node) if isinstance(it, ast.Name))
        if isinstance(node, ast.Constant | ast.Starred) or (
            members and class_variables.intersection(names)
        ):
            return node
        function = ast.Lambda(ast.arguments([], [], None, [], [], None, []), node)
        return ast.fix_missing_locations(
            call(evaluate_argument, ast.copy_location(function, node), *more)
        )

    def defer_call(node: ast.expr) -> None:
        if isinstance(node, ast.Call):
            node.func = ast.fix_missing_locations(call(defer_decorator, node.func))
            node.args = [defer(it) for it in node.args]
            for keyword in node.keywords:
                keyword.value = defer(keyword.value, ast.Constant(keyword.arg is None))

    for node in nodes:
        if isinstance(node, ast.FunctionDef) and node.decorator_list:
            last_lines[file, node.decorator_list[0].lineno] = node.end_lineno
            for decorator in node.decorator_list[:-1]:
                defer_call(decorator)
            if not all(isinstance(it, ast.Constant) for it in node.args.defaults):
                node.args.defaults = [defer(it) for it in node.args.defaults]
                name = ast.Name(f"__{remove_unresolved_defaults.__name__}__", ast.Load())
                node.decorator_list.insert(-1, ast.copy_location(name, node.decorator_list[-1]))
        value = node.value if isinstance(node, ast.Assign) else None
        while (
            isinstance(value, ast.Call)
            and isinstance(value.func, ast.Call)
            and len(value.args) == 1
        ):
            defer_call(value.func)
            value = value.args[0]
    failures.clear()


def evaluate_argument(function: Any, is_mapping: bool = False) -> Any:
    result, failure = execution.call_limited(function)
    if failure is None:
        return result
    reason = explain_failure(failure)
    effects = invalidate(
        function.__code__, function.__globals__, reason, execution.find_operands(failure)
    )
    configs = [it for it in effects.visited.values() if type(it) is triton.Config]
    value = UnresolvedObject(reason)
    failures[id(value)] = (
        reason,
        "pre_hook" in effects.strings or any(it.pre_hook for it in configs),
    )
    return {"**": value} if is_mapping else value


def defer_decorator(factory: Any) -> Any:
    def call_factory(*arguments: Any, **keywords: Any) -> Any:
        found = [
            failures[id(it)]
            for it in (*arguments, *keywords.values())
            if type(it) is UnresolvedObject and id(it) in failures
        ]
        if not found:
            return factory(*arguments, **keywords)
        reason = found[0][0]
        for name in TUNING_PARAMETERS:
            if type(keywords.get(name)) is UnresolvedObject:
                del keywords[name]

        def decorate(inner: Any) -> Any:
            kernel = unwrap_kernel(inner)
            result = kernel and factory(*arguments, **keywords)(inner)
            if (
                not isinstance(result, Autotuner | Heuristics)
                or unwrap_kernel(result) is not kernel
            ):
                reason.throw()
            if type(get_attributes(result).get("configs")) is UnresolvedObject:
                may_have_hook = any(has_hook for _, has_hook in found)
                result.configs = [triton.Config({}, pre_hook=result.configs)] * may_have_hook
            return result

        return decorate

    return call_factory


def remove_unresolved_defaults(function: Any) -> Any:
    """Calls, and the manifest, must then give those parameters."""
    if not isinstance(function, JITFunction):
        for reason, _ in failures.values():
            reason.throw()
        return function
    defaults = function.fn.__defaults__
    indices = [index for index, it in enumerate(defaults) if type(it) is UnresolvedObject]
    if indices:
        # Triton evaluates the defaults again from the text.
        function._unsafe_update_src(blank_defaults(function.src, indices))
        first = function.fn.__code__.co_argcount - len(defaults)
        function.unknown_defaults = {first + index for index in indices}
        function.fn.__defaults__ = defaults[indices[-1] + 1 :]
    return function


def blank_defaults(text: str, indices: list[int]) -> str:
    (node,) = ast.parse(text).body
    assert isinstance(node, ast.FunctionDef)
    lines = text.encode().split(b"\n")
    for value in [node.args.defaults[index] for index in reversed(indices)]:
        first, last = value.lineno - 1, (value.end_lineno or value.lineno) - 1
        start, end = lines[first][: value.col_offset], lines[last][value.end_col_offset :]
        lines[first : last + 1] = [start + b"None" + end] + [b""] * (last - first)
    return b"\n".join(lines).decode()
