"""Extends Triton's code generator: typed constants, and pointers that are compared with None."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

import triton.language as tl
from triton.compiler import code_generator

# The line and column of a name in the kernel's body.
NameUse = tuple[int, int]
# The indices that lead to an IR value through nested tuples.
Position = tuple[int, ...]
OPERATOR_NODES = (ast.BinOp, ast.BoolOp, ast.Compare, ast.UnaryOp)
EQUALITY_OPERATORS = (ast.Is, ast.IsNot, ast.Eq, ast.NotEq)


@dataclass
class FunctionSummary:
    """What one instantiation of a JIT function does with its IR parameters, by their indices."""

    compared_with_none: set[int] = field(default_factory=set)
    # For each value that Python code tested for truth, the parameters that it is computed from.
    tested_for_truth: set[frozenset[int]] = field(default_factory=set)
    # From the position of a result to the index of the parameter that is returned unchanged.
    returned: dict[Position, int] = field(default_factory=dict)


@dataclass
class Lowering:
    """The state of one run of the front end."""

    # The dtype of each compiled-in parameter that is no tl.constexpr.
    dtypes: dict[str, Any]
    constexpr_uses: frozenset[NameUse]
    # Those whose bodies are being visited, innermost last.
    generators: list[CodeGenerator] = field(default_factory=list)
    summaries: dict[str, FunctionSummary] = field(default_factory=dict)
    nonnull: list[str] = field(default_factory=list)
    module: Any = None


class ReturnTypes(dict[str, Any]):
    """Triton ends each call by storing or loading the callee's entry, which reveals its name."""

    last_name = ""

    def __getitem__(self, name: str) -> Any:
        self.last_name = name
        return super().__getitem__(name)

    def __setitem__(self, name: str, value: Any) -> None:
        self.last_name = name
        super().__setitem__(name, value)


def unwrap_constexpr(value: Any) -> Any:
    return value.value if isinstance(value, tl.constexpr) else value


def flatten_handles(value: Any, position: Position = ()) -> Iterator[tuple[Position, Any]]:
    """The IR values that a call passes or returns for `value`, in order."""
    if isinstance(value, list | tuple | tl.tuple):
        for index, item in enumerate(value):
            yield from flatten_handles(item, (*position, index))
    elif isinstance(value, tl.core.base_value) and not isinstance(value, tl.constexpr):
        handles: list[Any] = []
        value._flatten_ir(handles)
        yield from (((*position, index), handle) for index, handle in enumerate(handles))


def get_tensor_truth(tensor: Any) -> bool:
    """A tensor is always true, so a use such as `allow_tf32=flag` would ignore its value."""
    for generator in CodeGenerator.lowering.generators[-1:]:
        generator.require_constexpr([tensor.handle])
    return True


class CodeGenerator(code_generator.CodeGenerator):
    lowering: ClassVar[Lowering]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.is_kernel:
            self.function_ret_types = ReturnTypes()
        self.summary = self.lowering.summaries[self.function_name] = FunctionSummary()
        self.node_values: dict[ast.AST | None, Any] = {}
        # By the id of the IR value.
        self.parameter_indices: dict[int, int] = {}
        # Triton erases its trial pass over a loop, so the id of a call's result may be reused.
        self.call_results: list[tuple[Any, int]] = []
        self.typed_constants: dict[str, tuple[Any, Any]] = {}
        # The parameters that a value is computed from by operators; none for a typed constant.
        # The key is the Python id of the handle, which the entry keeps alive.
        self.operands: dict[int, tuple[Any, frozenset[int]]] = {}
        self.is_body_started = False

    def find_parameter_index(self, handle: Any) -> int | None:
        aliases = (index for result, index in self.call_results if result is handle)
        return next(aliases, self.parameter_indices.get(handle.id())) if handle else None

    def find_source_parameters(self, handles: list[Any]) -> frozenset[int] | None:
        """None unless every one of `handles` is in `operands`."""
        if all(id(handle) in self.operands for handle in handles):
            return frozenset().union(*(self.operands[id(handle)][1] for handle in handles))
        return None

    def require_constexpr(self, handles: list[Any]) -> None:
        """Fails if they come from typed constants alone. Callers check those from parameters."""
        if indices := self.find_source_parameters(handles):
            self.summary.tested_for_truth.add(indices)
        elif indices is not None:
            raise TypeError("this use of a specialized argument needs a constexpr")

    def visit(self, node: Any) -> Any:
        value = self.node_values[node] = super().visit(node)
        if self.lowering.dtypes and isinstance(node, OPERATOR_NODES):
            children = map(self.node_values.get, ast.iter_child_nodes(node))
            handles = [child.handle for child in children if isinstance(child, tl.tensor)]
            indices = self.find_source_parameters(handles)
            if isinstance(value, tl.tensor) and handles and indices is not None:
                self.operands[id(value.handle)] = value.handle, indices
        return value

    def visit_compound_statement(self, statements: Any) -> Any:
        if self.is_body_started:
            return super().visit_compound_statement(statements)
        self.is_body_started = True
        parameters = {name: self.lscope[name] for name in self.jit_fn.arg_names}
        owners = [(name, it) for name in parameters for _, it in flatten_handles(parameters[name])]
        self.parameter_indices = {handle.id(): index for index, (_, handle) in enumerate(owners)}
        self.operands = {id(it): (it, frozenset([index])) for index, (_, it) in enumerate(owners)}
        for name, dtype in self.lowering.dtypes.items() if self.is_kernel else ():
            handle = getattr(self.builder, f"get_{dtype.name}")(parameters[name].value)
            self.typed_constants[name] = handle, parameters[name]
            self.operands[id(handle)] = handle, frozenset()
            self.set_value(name, tl.tensor(handle, dtype))
        self.lowering.generators.append(self)
        result = super().visit_compound_statement(statements)
        self.lowering.generators.pop()
        if self.is_kernel:
            indices = sorted(self.summary.compared_with_none)
            self.lowering.nonnull = [owners[index][0] for index in indices]
        return result

    def visit_Name(self, node: Any) -> Any:
        value = super().visit_Name(node)
        if node.id in self.typed_constants:
            handle, constexpr = self.typed_constants[node.id]
            is_unchanged = isinstance(value, tl.tensor) and value.handle is handle
            if is_unchanged and (node.lineno, node.col_offset) in self.lowering.constexpr_uses:
                return constexpr
        return value

    def visit_Compare(self, node: Any) -> Any:
        nodes = [node.left, *node.comparators]
        for operand in nodes:
            self.node_values.pop(operand, None)
        result = super().visit_Compare(node)
        # A chain may short-circuit before its last operands.
        operands = [unwrap_constexpr(self.node_values.get(operand, ...)) for operand in nodes]
        for operator, left, right in zip(node.ops, operands, operands[1:], strict=False):
            if isinstance(operator, EQUALITY_OPERATORS) and (left is None or right is None):
                other = right if left is None else left
                self.mark_compared_with_none(getattr(other, "handle", None))
            elif isinstance(operator, ast.Is | ast.IsNot):
                for tensor in (side for side in (left, right) if isinstance(side, tl.tensor)):
                    self.require_constexpr([tensor.handle])
        return result

    def mark_compared_with_none(self, handle: Any) -> None:
        if (index := self.find_parameter_index(handle)) is not None:
            self.summary.compared_with_none.add(index)

    def visit_Return(self, node: Any) -> Any:
        result = super().visit_Return(node)
        for position, handle in flatten_handles(self.node_values.get(node.value)):
            if (index := self.find_parameter_index(handle)) is not None:
                self.summary.returned[position] = index
        return result

    def call_JitFunction(self, fn: Any, args: Any, kwargs: Any, *rest: Any, **more: Any) -> Any:
        result = super().call_JitFunction(fn, args, kwargs, *rest, **more)
        callee = self.lowering.summaries[self.function_ret_types.last_name]
        if callee.compared_with_none or callee.tested_for_truth or callee.returned:
            arguments = inspect.signature(fn.fn).bind(*args, **kwargs).arguments
            handles = [handle for _, handle in flatten_handles(list(arguments.values()))]
            for indices in callee.tested_for_truth:
                self.require_constexpr([handles[index] for index in indices])
            for index in callee.compared_with_none:
                self.mark_compared_with_none(handles[index])
            for position, handle in flatten_handles(result):
                if position in callee.returned:
                    origin = self.find_parameter_index(handles[callee.returned[position]])
                    self.call_results += [] if origin is None else [(handle, origin)]
        return result


def list_constexpr_candidates(kernel: Any, names: Container[str]) -> list[NameUse]:
    """The uses of `names`, except for those that need a tensor, such as `stride.to(tl.int64)`."""
    nodes = list(ast.walk(kernel.parse()))
    owners = {it.value for it in nodes if isinstance(it, ast.Attribute) and it.attr != "value"}
    uses = (it for it in nodes if isinstance(it, ast.Name) and it.id in names and it not in owners)
    return sorted((use.lineno, use.col_offset) for use in uses)


def get_error_line(error: Exception) -> int:
    return getattr(getattr(error, "node", None), "lineno", 0)


def lower_kernel(kernel: Any, dtypes: dict[str, Any], make_ir: Callable[[], Any]) -> Lowering:
    """Runs `make_ir` with each parameter in `dtypes` bound to a constant of that dtype.

    A constexpr has Python's arithmetic and adopts the other operand's type, so it would compute
    differently from the run-time argument that it replaces. It is used only where the kernel does
    not compile otherwise, such as in `tl.arange` or in a descriptor's last stride.
    """

    def run_front_end(constexpr_uses: frozenset[NameUse]) -> Lowering:
        lowering = CodeGenerator.lowering = Lowering(dtypes, constexpr_uses)
        lowering.module = make_ir()
        return lowering

    def type_uses(lowering: Lowering, uses: list[NameUse]) -> Lowering:
        """Makes as many of `uses` typed as still compile, by bisection."""
        try:
            return run_front_end(lowering.constexpr_uses.difference(uses))
        except Exception:
            middle = len(uses) // 2
            if not middle:
                return lowering
        return type_uses(type_uses(lowering, uses[:middle]), uses[middle:])

    code_generator.CodeGenerator = CodeGenerator
    tl.tensor.__bool__ = get_tensor_truth
    try:
        return run_front_end(frozenset())
    except Exception as error:
        if not dtypes:
            raise
        typed_error = error
    uses = list_constexpr_candidates(kernel, dtypes)
    try:
        lowering = run_front_end(frozenset(uses))
    except Exception as error:
        # The attempt that stopped earlier did so because of how it bound the constants.
        raise max(error, typed_error, key=get_error_line)  # noqa: B904
    return type_uses(lowering, uses)
