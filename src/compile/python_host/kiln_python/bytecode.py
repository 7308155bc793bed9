"""Summarizes which variables a code object reads, writes and imports."""

from __future__ import annotations

import dis
import inspect
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, NamedTuple

GLOBAL_LOADS = {"LOAD_NAME", "LOAD_GLOBAL", "LOAD_FROM_DICT_OR_GLOBALS"}
OWN_NAME_LOADS = [(opcode, "__name__") for opcode in GLOBAL_LOADS]
LOCAL_LOADS = {"LOAD_FAST", "LOAD_FAST_CHECK", "LOAD_DEREF", "LOAD_CLASSDEREF"}
IGNORED_OPCODES = {"EXTENDED_ARG", "NOP", "NOT_TAKEN", "PUSH_NULL", "SET_FUNCTION_ATTRIBUTE"}
NAME_OPCODES, VARIABLE_OPCODES = set(dis.hasname), {*dis.haslocal, *dis.hasfree}
NAME_SHIFTS = {
    "LOAD_GLOBAL": sys.version_info >= (3, 11),
    "LOAD_ATTR": sys.version_info >= (3, 12),
    "LOAD_SUPER_ATTR": 2,
    "IMPORT_NAME": 2 * (sys.version_info >= (3, 15)),
}
OPCODE_NAMES = [name.replace("_BORROW", "") for name in dis.opname]
SUBSCRIPT_OPERATOR = 26
KEY_METHODS = {"pop", "setdefault"}


class Item(NamedTuple):
    """A subscript by a constant `key`, or by anything if that is None."""

    key: Any


OWN_NAME = Item("__name__")


# A variable, then the attributes and items that are taken from it.
Path = tuple[Any, ...]


class Import(NamedTuple):
    """`module` is relative if it starts with a dot."""

    module: str
    attributes: Path = ()


@dataclass
class Summary:
    # The values at these paths are called, passed on or stored, so anything may happen to them.
    escapes: list[Path] = field(default_factory=list)
    # The last step of each of these paths is assigned or deleted.
    writes: list[Path] = field(default_factory=list)
    # The globals that a top-level statement binds itself.
    bound: set[str] = field(default_factory=set)
    # The attributes that it assigns on any object but `self`.
    stored_attributes: set[str] = field(default_factory=set)
    stored_cells: set[str] = field(default_factory=set)
    imports: set[Import] = field(default_factory=set)
    # The imports, functions and classes that each variable is bound to.
    definitions: dict[str, list[Import | CodeType]] = field(default_factory=dict)
    # The bodies of the top-level functions and classes that a decorator or metaclass receives.
    decorated: list[CodeType] = field(default_factory=list)
    names: set[str] = field(default_factory=set)
    strings: set[str] = field(default_factory=set)
    opcodes: set[str] = field(default_factory=set)


def decode(code: CodeType) -> Iterator[tuple[str, Any]]:
    """Each opcode and its argument, alike in every Python version. `dis` is ten times slower."""
    get_variable = getattr(code, "_varname_from_oparg", code.co_varnames.__getitem__)
    extension = 0
    for number, argument in zip(code.co_code[::2], code.co_code[1::2], strict=True):
        if not number:
            continue
        opcode, argument = OPCODE_NAMES[number], argument | extension
        extension = argument << 8 if opcode == "EXTENDED_ARG" else 0
        if number in NAME_OPCODES:
            yield opcode, code.co_names[argument >> NAME_SHIFTS.get(opcode, 0)]
        elif opcode.endswith(("_LOAD_FAST", "_STORE_FAST")):
            first, _, second = opcode.partition("FAST_")
            yield f"{first}FAST", get_variable(argument >> 4)
            yield second, get_variable(argument & 15)
        elif number in dis.hasfree and sys.version_info < (3, 11):
            yield opcode, (code.co_cellvars + code.co_freevars)[argument]
        elif number in VARIABLE_OPCODES:
            yield opcode, get_variable(argument)
        elif opcode == "LOAD_SMALL_INT":
            yield "LOAD_CONST", argument
        elif (opcode, argument) == ("BINARY_OP", SUBSCRIPT_OPERATOR):
            yield "BINARY_SUBSCR", None
        elif opcode not in IGNORED_OPCODES:
            yield opcode, code.co_consts[argument] if number in dis.hasconst else None


def read_path(instructions: list[tuple[str, Any]], index: int) -> tuple[Path, str, int]:
    """The path that starts at `index`, the opcode that consumes it, and that opcode's index."""
    path = [instructions[index][1]]
    while True:
        index += 1
        (opcode, argument), (following, _) = instructions[index : index + 2]
        if opcode in ("LOAD_ATTR", "LOAD_METHOD"):
            path.append(argument)
        elif opcode in ("STORE_ATTR", "DELETE_ATTR"):
            return (*path, argument), "WRITE", index + 1
        elif following.endswith("_SUBSCR") and opcode in {
            "LOAD_CONST",
            *GLOBAL_LOADS,
            *LOCAL_LOADS,
        }:
            key = argument if opcode == "LOAD_CONST" else None
            path.append(OWN_NAME if (opcode, argument) in OWN_NAME_LOADS else Item(key))
            index += 1
            if following != "BINARY_SUBSCR":
                return tuple(path), "WRITE", index + 1
        elif path[-1] in KEY_METHODS and opcode == "LOAD_CONST":
            return (*path, Item(argument)), opcode, index
        else:
            return (
                (*path, "__contains__") if opcode == "CONTAINS_OP" else tuple(path),
                opcode,
                index,
            )


def scan(code: CodeType, summary: Summary, is_top_level: bool) -> None:
    """Adds `code` to `summary`. At the top level, that leaves out the bodies of functions."""
    instructions: list[Any] = [*decode(code), ("END", None), ("END", None)]
    summary.names.update(code.co_names)
    summary.opcodes.update(opcode for opcode, _ in instructions)
    module, source, index = "", None, 0
    while index < len(instructions):
        opcode, argument = instructions[index]
        if opcode in GLOBAL_LOADS or opcode in LOCAL_LOADS:
            path, consumer, index = read_path(instructions, index)
            if consumer == "WRITE" and isinstance(path[-1], str) and path[:-1] != ("self",):
                summary.stored_attributes.add(path[-1])
            # Of the local variables, only those that hold imports lead to anything new.
            is_relevant = opcode in GLOBAL_LOADS or argument in summary.definitions
            if is_relevant and (consumer != "IS_OP" or len(path) > 1):
                (summary.writes if consumer == "WRITE" else summary.escapes).append(path)
            continue
        index += 1
        if opcode == "IMPORT_NAME":
            module = "." * instructions[index - 3][1] + argument
            summary.imports.add(Import(module))
            has_names = instructions[index - 2][1] is not None
            source = Import(module if has_names else module.partition(".")[0])
            if has_names and "*" in instructions[index - 2][1]:
                summary.definitions.setdefault("*", []).append(source)
                source = None
            module = module if has_names else ""
        elif opcode == "IMPORT_FROM":
            # `import a.b.c as d` takes one attribute after another.
            parent = source if isinstance(source, Import) and not module else Import(module)
            source = Import(parent.module, (*parent.attributes, argument))
            summary.imports.add(source)
        elif opcode in ("STORE_ATTR", "DELETE_ATTR"):
            summary.stored_attributes.add(str(argument))
        elif opcode.startswith(("STORE_", "DELETE_")) and isinstance(argument, str):
            if opcode.endswith("GLOBAL"):
                summary.writes.append((argument,))
            elif opcode.endswith("DEREF"):
                summary.stored_cells.add(argument)
            elif opcode.endswith("NAME") and code.co_name == "<module>":
                summary.bound.add(argument)
            if source:
                summary.definitions.setdefault(argument, []).append(source)
            source = None
        elif isinstance(argument, CodeType) and argument.co_name != "__annotate__":
            is_function = argument.co_flags & inspect.CO_NEWLOCALS
            if not is_top_level or not is_function or argument.co_name.startswith("<"):
                scan(argument, summary, is_top_level)
            if is_top_level and not argument.co_name.startswith("<"):
                summary.definitions.setdefault(argument.co_name, []).append(argument)
                following = [it for it, _ in instructions[index : index + 3] if it != "LOAD_CONST"]
                if following[:2] != ["MAKE_FUNCTION", "STORE_NAME"]:
                    summary.decorated.append(argument)
        elif opcode in ("LOAD_CONST", "KW_NAMES"):
            constants = argument if isinstance(argument, tuple) else [argument]
            summary.strings.update(it for it in constants if isinstance(it, str))


summaries: dict[int, tuple[CodeType, Summary]] = {}


def summarize(code: CodeType) -> Summary:
    if id(code) not in summaries:
        summaries[id(code)] = code, Summary()
        scan(code, summaries[id(code)][1], code.co_name == "<module>")
    return summaries[id(code)][1]
