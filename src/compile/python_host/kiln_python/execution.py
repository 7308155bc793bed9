"""Runs every top-level statement of a module, and continues after one that cannot finish."""

from __future__ import annotations
import __future__

import ast
import builtins
import copy
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from . import frameworks, sandbox
from .bytecode import Import, summarize
from .effects import (
    Code,
    invalidate,
    is_large,
    load_unimported,
    module_counts,
    overridable_names,
    overrides,
)
from .errors import explain_failure
from .unresolved import (
    ConditionalName,
    Namespace,
    Unresolved,
    UnresolvedError,
    handled_lines,
    has_handler,
    is_user_frame,
    raised_errors,
    user_namespaces,
)

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
Imports = ast.Import | ast.ImportFrom
BLOCK_FIELDS = ("body", "handlers", "cases", "orelse", "finalbody")

# In seconds, for each statement.
timeout: float = 0
# A kernel language can rewrite each statement in place before it runs.
transforms: list[Callable[[ast.stmt, str], None]] = []
# The length of `raised_errors` at the start of each statement that is running.
error_counts: list[int] = []


def walk_statements(nodes: list[Any], *, skip: Any = ()) -> Iterator[Any]:
    """The statements in `nodes` in source order, without entering those of the types in `skip`."""
    for node in nodes:
        yield node
        if not isinstance(node, skip):
            for name in BLOCK_FIELDS:
                if block := getattr(node, name, None):
                    yield from walk_statements(block, skip=skip)


def split_imports(nodes: list[ast.stmt]) -> Iterator[ast.stmt]:
    for node in nodes:
        for alias in node.names if isinstance(node, Imports) else [None]:
            if alias:
                node = copy.copy(node)
                node.names = [alias]  # type: ignore[attr-defined]
            yield node


def call_limited(function: Callable[..., Any], *arguments: Any) -> tuple[Any, BaseException | None]:
    """The result of `function`, or the first error that kept it from finishing."""
    error_counts.append(len(raised_errors))
    result, failure = None, None
    try:
        with sandbox.limit_time(timeout):
            result = function(*arguments)
    except BaseException as error:
        failure = error
    error_count = error_counts.pop()
    failure = next(iter(raised_errors[error_count:]), failure)
    del raised_errors[error_count:]
    # A plain import stops here, and the importing code may be prepared for that.
    if failure and not isinstance(failure, UnresolvedError) and has_handler(sys._getframe()):
        raise failure
    return result, failure


def find_operands(failure: BaseException) -> Iterator[Any]:
    """Interrupted functions may hold objects that no global leads to."""
    for frame, _ in traceback.walk_tb(failure.__traceback__):
        if is_user_frame(frame) and frame.f_locals is not frame.f_globals:
            yield from (Code(frame.f_code, frame.f_globals), *frame.f_locals.values())


def run_module(namespace: Namespace, file: str) -> None:
    # After a bare `except:`, the importing statement is on a path that may never be taken.
    if error_counts and len(raised_errors) > error_counts[-1]:
        raise raised_errors[error_counts[-1]]
    with open(file, "rb") as source:
        tree = ast.parse(source.read(), file)
    ModuleRunner(namespace, file, tree).run_block(tree.body)


class ModuleRunner:
    def __init__(self, namespace: Namespace, file: str, tree: ast.Module) -> None:
        self.namespace, self.file = namespace, file
        user_namespaces[id(namespace)] = namespace
        module_counts[namespace["__name__"].partition(".")[0]] += 1
        handled_lines[id(namespace)] = {
            node.lineno: range(node.lineno + 1, node.body[-1].end_lineno + 1)
            for node in walk_statements(tree.body)
            if isinstance(node, ast.With) or getattr(node, "handlers", None)
        }
        futures = [it for it in tree.body if getattr(it, "module", None) == "__future__"]
        names = {alias.name for node in futures for alias in node.names}  # type: ignore[attr-defined]
        self.flags = __future__.annotations.compiler_flag * ("annotations" in names)
        namespace["__doc__"] = ast.get_docstring(tree, clean=False)

    def compile(self, node: ast.stmt | ast.expr) -> CodeType:
        tree: Any = ast.Expression(node) if isinstance(node, ast.expr) else ast.Module([node], [])
        mode = "eval" if isinstance(node, ast.expr) else "exec"
        code: CodeType = compile(tree, self.file, mode, self.flags, dont_inherit=True)
        return code

    def run_block(self, nodes: list[ast.stmt]) -> None:
        for node in split_imports(nodes):
            if isinstance(node, ast.If):
                negated = ast.copy_location(ast.UnaryOp(ast.Not(), node.test), node.test)
                is_false = self.run_statement(node, negated)
                if is_false is not None:
                    self.run_block(node.orelse if is_false else node.body)
                    if frameworks.target_dependent_names:
                        self.override_target_dependent(self.compile(negated), node)
            elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
                self.run_statement(node, self.prepare(node))

    def prepare(self, node: ast.stmt) -> ast.stmt:
        """Quotes the annotations that need a missing package, and applies `transforms`."""
        for child in () if self.flags or isinstance(node, Imports) else walk_statements([node]):
            if not isinstance(child, ast.FunctionDef | ast.AnnAssign):
                continue
            owners: list[tuple[Any, str]] = [(child, "returns"), (child, "annotation")]
            if isinstance(child, ast.FunctionDef):
                owners += [(it, "annotation") for it in ast.iter_child_nodes(child.args)]
            for owner, field in owners:
                annotation = getattr(owner, field, None)
                if annotation and any(map(self.is_missing_import, ast.walk(annotation))):
                    text = ast.Constant(ast.unparse(annotation))
                    setattr(owner, field, ast.copy_location(text, annotation))
        for transform in transforms:
            transform(node, self.file)
        return node

    def is_missing_import(self, node: ast.AST) -> bool:
        value: Any = self.namespace.get(node.id) if isinstance(node, ast.Name) else None
        if type(value) is Unresolved:
            return value.reason.kind == "import"
        return type(value) is frameworks.MissingTorch

    def run_statement(self, node: ast.stmt, part: ast.stmt | ast.expr) -> Any:
        """Runs `part` of `node`. Returns its result, or None if `node` cannot finish."""
        code, namespace = self.compile(part), self.namespace
        previous = {name: namespace[name] for name in code.co_names if name in namespace}
        result, failure = call_limited(eval, code, namespace)
        if failure is None:
            if frameworks.target_dependent_names and isinstance(part, ast.stmt):
                self.override_target_dependent(code, node)
            return result
        reason = explain_failure(failure, (self.file, node.lineno))
        whole = code if isinstance(part, ast.stmt) else self.compile(node)
        bound = summarize(whole).bound
        if isinstance(node, ast.Assign | ast.AnnAssign):
            reason.origin = reason.origin or min(bound, default=None)
        unbound = {it for it in bound if it not in (previous if whole is code else namespace)}
        replaced = [value for name, value in previous.items() if namespace.get(name) is not value]
        effects = invalidate(whole, namespace, reason, [*replaced, *find_operands(failure)])
        if isinstance(node, ast.If | ast.Try):
            unbound -= {name for owner, name in effects.writes if owner is namespace}
            self.run_sole_definitions(node, unbound, reason)
        return None

    def override_target_dependent(self, inputs: CodeType, node: ast.stmt) -> None:
        """The manifest can override what follows from the target's answers too."""
        if not frameworks.target_dependent_names.isdisjoint(inputs.co_names):
            names = summarize(self.compile(node)).bound
            frameworks.target_dependent_names.update(names)
            overridable_names.update(names)
            for name in names & overrides.keys():
                self.namespace.pop(name, None)
                self.namespace[name] = overrides[name]

    def run_sole_definitions(
        self, node: ast.stmt, unbound: set[str], reason: UnresolvedError
    ) -> None:
        """If one branch alone binds a name, any import that can use the name took that branch."""
        compound = (ast.For, ast.While, ast.With, ast.Match, Definition)
        nodes = list(walk_statements([node], skip=compound))
        for branch in (it for it in nodes if isinstance(it, ast.Try)):
            handled_lines[id(self.namespace)].pop(branch.lineno, None)
        leaves = [it for it in nodes if not isinstance(it, ast.If | ast.Try | ast.ExceptHandler)]
        codes = {leaf: self.compile(leaf) for leaf in split_imports(leaves)}
        summaries = [summarize(code) for code in codes.values()]
        bindings = Counter(name for it in summaries for name in it.bound)
        imports = Counter(name for it in summaries if it.imports for name in it.bound)
        imports_triton = any(
            it.imports & {Import("triton"), Import("triton.language")} for it in summaries
        )
        unbound -= vars(builtins).keys() | overrides.keys()
        defined: set[str] = set()
        for (leaf, code), summary in zip(codes.items(), summaries, strict=True):
            names = summary.bound
            modules = {it.module.partition(".")[0] for it in summary.imports}
            # Without Triton there are only placeholders, and no kernel.
            is_triton = imports_triton and modules == {"triton"}
            counts = imports if is_triton else bindings
            is_sole = names and names <= unbound and all(counts[name] == 1 for name in names)
            if is_sole and isinstance(leaf, Definition | Imports | ast.Assign):
                module_count = len(sys.modules)
                self.run_statement(leaf, self.prepare(leaf))
                defined |= names
                for name in () if is_triton else names:
                    if type(value := self.namespace[name]) is not Unresolved:
                        ConditionalName.bind(self.namespace, name, value, reason)
                # Its side effects, and those of the modules that it imported, may never happen.
                loaded = list(sys.modules.items())[module_count:]
                if not is_triton and (loaded or not isinstance(leaf, Imports)):
                    imported = [
                        Code(it[1], vars(module))
                        for name, module in loaded
                        if not is_large(self.namespace) and (it := load_unimported(name)) and it[1]
                    ]
                    invalidate(code, self.namespace, reason, imported, rebinds=False)
            elif defined and not names & defined:
                invalidate(code, self.namespace, reason, rebinds=False)
