"""Tells which objects can change in place, and finds the variables that refer to them."""

from __future__ import annotations

import enum
import functools
import gc
import sys
import weakref
from collections.abc import Iterable
from types import BuiltinFunctionType, CellType, CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from .unresolved import Namespace, Unresolved, user_namespaces

ATOMS = {str, bytes, int, float, bool, complex, type(None), range, CodeType, FrameType}
LEAVES = {*ATOMS, ModuleType, Unresolved}
# No kernel depends on the state of these packages' objects, such as loggers and streams.
STATELESS_PACKAGES = {"logging", "typing", "typing_extensions", "re", "_thread", "_abc"}
CachedFunction: type = type(functools.cache(int))


@functools.cache
def get_type_package(kind: Any) -> str:
    return str(type.__getattribute__(kind, "__module__")).partition(".")[0]


@functools.cache
def is_user_class(kind: Any) -> bool:
    module = sys.modules.get(str(vars(kind).get("__module__")))
    return id(get_attributes(module)) in user_namespaces


def get_attributes(value: object) -> Namespace:
    """The `__dict__` of `value`, without running its code."""
    try:
        return object.__getattribute__(value, "__dict__")  # type: ignore[no-any-return]
    except AttributeError:
        return {}


def is_mutable(value: object) -> bool:
    """Modules, classes and functions are not: their attributes become unresolved one by one."""
    kind: Any = type(value)
    if issubclass(
        kind,
        type | ModuleType | tuple | enum.Enum | property | classmethod | CellType | BaseException,
    ):
        return False
    if is_triton_class(kind):
        return False
    if is_user_class(kind):
        return not getattr(vars(kind).get("__dataclass_params__"), "frozen", False)
    if get_type_package(kind) in STATELESS_PACKAGES or callable(value):
        return False
    if kind is object or kind.__name__ in ("dtype", "member_descriptor", "getset_descriptor"):
        return False
    # Python's convention is that only immutable objects are both compared by value and hashable.
    return hasattr(kind, "__setitem__") or kind.__hash__ is None or kind.__eq__ is object.__eq__


@functools.cache
def is_triton_class(kind: Any) -> bool:
    return any(get_type_package(it) == "triton" for it in kind.__mro__)


def get_children(value: Any) -> list[Any]:
    """The objects that `value` refers to, apart from the variables of modules and classes."""
    kind: Any = type(value)
    if kind is FunctionType:
        keyword_defaults = (value.__kwdefaults__ or {}).values()
        closure, defaults = value.__closure__ or (), value.__defaults__ or ()
        return [*closure, *defaults, *keyword_defaults, *vars(value).values()]
    if kind is BuiltinFunctionType:
        return [value.__self__]
    if kind is dict and "__builtins__" in value:
        return []
    if kind in ATOMS or issubclass(kind, type | ModuleType | Unresolved):
        return []
    if is_triton_class(kind):
        return [get_attributes(value).get(name) for name in ("value", "fn", "kwargs")]
    if issubclass(kind, weakref.ref):
        return [weakref.ref.__call__(value)]
    if get_type_package(kind) in STATELESS_PACKAGES:
        return []
    if kind is CachedFunction:
        referents = [it for it in gc.get_referents(value) if it is not vars(value)]
        tables = [it.values() if type(it) is dict else [it] for it in referents]
        return [it for table in tables for it in table]
    attributes = get_attributes(value)
    children = [it for it in gc.get_referents(value) if it is not attributes]
    # A view of an array shares its memory, and the garbage collector does not see that.
    if get_type_package(kind) in ("numpy", "torch"):
        children += [getattr(value, name, None) for name in ("base", "_base", "__self__")]
    return [*children, *attributes.values()]


def get_variables(owner: Any) -> dict[str, Any]:
    """The variables of a module or class, without those that Python itself maintains."""
    if type(owner) is dict:
        return {name: it for name, it in owner.items() if not str.startswith(name, "__")}
    prefix = "_" if issubclass(owner, enum.Enum) else "__"
    items = vars(owner).items()
    return {name: it for name, it in items if not name.startswith(prefix) or is_method(it)}


def is_method(value: object) -> bool:
    return type(value) in (FunctionType, classmethod, staticmethod, property, Unresolved)


def find_holders(objects: Iterable[int], namespaces: Iterable[Namespace]) -> list[tuple[Any, str]]:
    """The globals in `namespaces` and the class attributes that lead to the ids in `objects`."""

    def list_variables(owner: Any) -> list[tuple[Any, Any]]:
        items = get_variables(owner).items()
        return [(it, (owner, name)) for name, it in items if type(it) not in LEAVES]

    parents: dict[int, list[Any]] = {}
    # Holding each visited object keeps its id unique.
    pending = [it for namespace in namespaces for it in list_variables(namespace)]
    for value, parent in pending:
        if (key := id(value)) in parents:
            parents[key].append(parent)
            continue
        parents[key] = [parent]
        if issubclass(type(value), type) and is_user_class(value):
            pending += list_variables(value)
            pending += [(it, None) for it in (*value.__bases__, *type.__subclasses__(value))]
        else:
            pending += [(it, key) for it in get_children(value) if type(it) not in LEAVES]
    holders, affected = [], list(objects)
    for key in affected:
        for parent in parents.pop(key, ()):
            if type(parent) is int:
                affected.append(parent)
            elif parent:
                holders.append(parent)
    return holders
