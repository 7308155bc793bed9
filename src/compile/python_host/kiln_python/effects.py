"""Makes unresolved everything that an unfinished statement could have changed.

Starting from the statement's bytecode, it follows the live objects that the code refers to, and the
code of the users' functions and modules among them.
"""

from __future__ import annotations

import contextlib
import math
import os
import re
import sys
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import resolve_name
from itertools import filterfalse
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any, NamedTuple

from . import sandbox, search
from .bytecode import OWN_NAME, Import, Item, Path, summarize
from .objects import (
    ATOMS,
    CachedFunction,
    find_holders,
    get_attributes,
    get_children,
    get_type_package,
    get_variables,
    is_method,
    is_mutable,
    is_triton_class,
    is_user_class,
)
from .unresolved import (
    GuardedName,
    LibraryName,
    Namespace,
    Unresolved,
    UnresolvedError,
    user_namespaces,
)

ANY_NAME = "*"
MODULE_NAME = re.compile(r"\w+(\.\w+)*")
READ_METHODS = {"get", "items", "keys", "values", "copy", "index", "count", "__contains__"}
DYNAMIC_WRITES = {"setattr", "delattr", "__setattr__", "exec", "reload"}
DICTIONARY_WRITES = {"STORE_SUBSCR", "DELETE_SUBSCR", "update", "setdefault", "pop"}

# The values that replace unresolved globals, by name.
overrides: Namespace = {}
# The names of the globals for which `overrides` has been or would have been used.
overridable_names: set[str] = set()
# The objects whose holders are already unresolved, by id.
invalidated_objects: dict[int, Any] = {}

# These bound the time for packages of a million lines. A statement of a large package repeats only
# its nearest steps, and one of a huge package takes no others.
LARGE_MODULE_COUNT, HUGE_MODULE_COUNT, NEAREST_STEP_COUNT = 40, 150, 60
# The bytes that are read, for each top-level package, from modules that have not been imported.
UNIMPORTED_SIZE_LIMIT = 1 << 19
module_counts: Counter[str] = Counter()
unimported_sizes: Counter[str] = Counter()
previous_steps: dict[tuple[Any, ...], Any] = {}


class Code(NamedTuple):
    code: CodeType
    namespace: Namespace


class Operands(NamedTuple):
    """The values and paths from which an unfinished statement would have computed its results."""

    paths: list[tuple[Any, Path, int]]


def is_large(namespace: Namespace, module_count: int = LARGE_MODULE_COUNT) -> bool:
    return module_counts[str(namespace.get("__name__")).partition(".")[0]] > module_count


def resolve(definition: Import | CodeType, namespace: Namespace) -> Import | Code | None:
    if isinstance(definition, CodeType):
        return Code(definition, namespace)
    with contextlib.suppress(ImportError):
        module = resolve_name(definition.module, namespace.get("__package__"))
        return Import(module, definition.attributes)
    return None


@cache
def load_unimported(name: str) -> tuple[ModuleType, CodeType | None] | None:
    """A user's module that has not run, with each global bound to the code that would define it."""
    parent, _, leaf = name.rpartition(".")
    package = sys.modules.get(parent) or (load_unimported(parent) or [None])[0] if parent else None
    directories = get_attributes(package).get("__path__", ()) if parent else sys.path
    found = None if name in search.RESERVED else search.find_module(leaf, directories)
    if not found or not search.is_user_module(name, found.file or f"{found.directories}"):
        return None
    if unimported_sizes[top_level := name.partition(".")[0]] > UNIMPORTED_SIZE_LIMIT:
        return None
    module_counts[top_level] += 1
    module = ModuleType(name)
    namespace = vars(module)
    namespace.update(__package__=name if found.directories else parent)
    namespace.update(__path__=found.directories or ())
    try:
        with open(found.file or os.devnull, "rb") as file:
            code = compile(file.read(), file.name, "exec", dont_inherit=True)
            unimported_sizes[top_level] += file.tell()
    except (OSError, SyntaxError, ValueError):
        return module, None
    summary = summarize(code)
    for variable in summary.bound | summary.definitions.keys():
        definitions = [resolve(it, namespace) for it in summary.definitions.get(variable, ())]
        namespace.setdefault(variable, Unresolved(UnresolvedError(name), definitions))
    return module, code


def mark_unresolved(
    owner: Namespace | type, name: str, reason: UnresolvedError, candidates: Iterable[Any] = ()
) -> None:
    namespace: Any = vars(owner) if isinstance(owner, type) else owner
    previous = namespace.get(name)
    if type(previous) in (Unresolved, MemberDescriptorType) and not candidates:
        return
    value = Unresolved(reason, [previous, *candidates])
    if isinstance(owner, type):
        with contextlib.suppress(TypeError, AttributeError):
            type.__setattr__(owner, name, value)
    elif id(owner) not in user_namespaces:
        is_library = "__spec__" in owner and not owner["__name__"].startswith("triton")
        if is_library and name in owner:
            LibraryName.bind(owner, name, previous, reason)
        else:
            GuardedName.bind(owner, name, value, reason)
    elif name == "__getattr__":

        def get_attribute(attribute: str) -> Any:
            if attribute.startswith("__"):
                raise AttributeError(attribute)
            value.reason.throw(attribute)

        owner[name] = get_attribute
    elif name == "__all__" or not name.startswith("__") or name.endswith("version__"):
        overridable_names.add(str.__str__(name))
        if name in overrides:
            owner.pop(name, None)
            owner[str.__str__(name)] = overrides[name]
        else:
            GuardedName.bind(owner, name, value, reason)


class Effects:
    """What may change if some code runs."""

    def __init__(self, namespace: Namespace) -> None:
        self.strings: set[str] = set()
        self.pending: deque[tuple[Any, Path, int]] = deque()
        self.is_large = is_large(namespace)
        self.step_limit = NEAREST_STEP_COUNT if is_large(namespace, HUGE_MODULE_COUNT) else math.inf
        self.visited: dict[tuple[Any, ...], Any] = {}
        self.mutated: dict[int, Any] = {}
        self.writes: list[tuple[Any, str]] = []
        self.environment_keys: set[str] = set()
        # Modules, classes and other objects whose attributes may be assigned under any alias.
        self.owners: list[Any] = []
        self.namespaces: dict[int, Namespace] = {}
        self.stored_attributes: set[str] = set()
        self.features: set[str] = set()
        self.decorated: list[Code] = []

    def add_code(self, code: CodeType, namespace: Namespace) -> None:
        self.namespaces[id(namespace)] = namespace
        summary = summarize(code)
        is_top_level = code.co_name == "<module>"

        for is_write, paths in enumerate([summary.escapes, summary.writes]):
            for name, *steps in dict.fromkeys(paths):
                path = tuple(Item(namespace["__name__"]) if it is OWN_NAME else it for it in steps)
                if is_write and not path:
                    self.writes.append((namespace, name))
                    continue
                roots = [resolve(it, namespace) for it in summary.definitions.get(name, ())]
                self.pending += [(it, path, is_write) for it in (*roots, namespace.get(name))]
                for star in summary.definitions.get("*", ()):
                    self.pending.append((resolve(star, namespace), (name, *path), is_write))
        self.stored_attributes |= summary.stored_attributes
        for item in summary.imports:
            if isinstance(target := resolve(item, namespace), Import):
                self.add_import(".".join([target.module, *target.attributes]))
        self.strings |= summary.strings
        if summary.names & {"import_module", "__import__"}:
            modules = [self.add_import(it) for it in filter(MODULE_NAME.fullmatch, summary.strings)]
            if not any(modules) or summary.opcodes & {"BUILD_STRING", "FOR_ITER", "BINARY_OP"}:
                self.features.add("import_module")
        # A module that is looked up by a computed name may be any of them.
        if summary.names & {"import_module", "getmodule"} or summary.names >= {"sys", "modules"}:
            owners = [it for it in user_namespaces.values() if not is_large(it)]
            self.writes += [(it, name) for it in owners for name in summary.stored_attributes]
        features = summary.names | summary.opcodes
        if features & DYNAMIC_WRITES or (
            features & {"vars", "__dict__"} and features & DICTIONARY_WRITES
        ):
            self.stored_attributes.add(ANY_NAME)
        # This changes frozen objects too. The generated `__init__` of a dataclass changes none.
        if "__setattr__" in features and not code.co_filename.startswith("<"):
            self.stored_attributes.update(filter(str.isidentifier, summary.strings))
        if features & {"globals", "exec", "eval"} or (
            is_top_level and features & {"vars", "locals"}
        ):
            self.add_values(get_variables(namespace).values())
            if "exec" in features or features & DICTIONARY_WRITES:
                names = filter(str.isidentifier, summary.strings)
                self.writes += [(namespace, name) for name in (ANY_NAME, *names)]
        self.features |= features & {"LOAD_BUILD_CLASS", "__subclasses__", "type"}
        self.decorated += [Code(it, namespace) for it in summary.decorated]
        if not is_top_level:
            self.features.add("CALL")

    def add_import(self, name: str) -> ModuleType | None:
        if name in sys.modules:
            return sys.modules[name]
        if "." in name:
            self.add_import(name.rpartition(".")[0])
        module, code = load_unimported(name) or (None, None)
        if module and code:
            self.pending.append((Code(code, vars(module)), (), False))
        return module

    def get_members(self, value: Any, step: str | Item) -> list[Any] | None:
        """What `step` may give, or None if taking it runs code that can reach all of `value`."""
        kind = type(value)
        if kind in (dict, list, tuple):
            if isinstance(step, Item) and kind is dict and step.key is not None:
                return [value.get(step.key)]
            if isinstance(step, Item) or step in READ_METHODS:
                return [*value, *value.values()] if kind is dict else list(value)
        if isinstance(step, Item):
            return None
        attributes = get_attributes(value)
        if issubclass(kind, ModuleType):
            self.namespaces[id(attributes)] = attributes
            if step in attributes:
                return [attributes[step]]
            self.pending.append((attributes.get("__getattr__"), (), False))
            return None if step == "__dict__" else [self.add_import(f"{value.__name__}.{step}")]
        is_class = issubclass(kind, type)
        members = [
            vars(it)[step] for it in (value if is_class else kind).__mro__ if step in vars(it)
        ]
        members = [*([attributes[step]] if step in attributes else []), *members]
        is_plain = not any(hasattr(type(it), "__get__") for it in members)
        return members if members and is_plain else None

    def visit(self, value: Any, path: Path, is_write: int) -> None:
        kind = type(value)
        if issubclass(kind, Unresolved):
            self.pending += [(it, path, is_write) for it in value.candidates]
        elif kind is Code:
            self.add_code(*value)
        elif kind is Operands:
            self.pending += value.paths
        elif kind is Import:
            self.pending.append((self.add_import(value.module), value.attributes + path, is_write))
        elif value is os.environ:
            keys = [it.key for it in path if isinstance(it, Item)]
            if is_write or not path or not (isinstance(path[0], Item) or path[0] in READ_METHODS):
                self.environment_keys.add(keys[0] if keys and keys[0] else ANY_NAME)
        elif value is sys.path or value is sys.meta_path:
            if is_write or {"insert", "append", "extend", "remove"}.intersection(path):
                self.features.add("sys.path")
        elif value is sys.modules:
            if path and isinstance(path[0], Item):
                self.pending.append((sys.modules.get(path[0].key), path[1:], is_write))
        elif is_write and len(path) == 1 and isinstance(path[0], str) and not is_mutable(value):
            self.writes.append((value, path[0]))
        elif len(path) > is_write and (members := self.get_members(value, path[0])) is not None:
            rest = () if path[0] in READ_METHODS and kind in (dict, list, tuple) else path[1:]
            self.pending += [(it, rest, is_write and bool(rest)) for it in members]
        elif path:
            self.pending.append((value, (), False))
        else:
            self.add_escaped(value)

    def add_escaped(self, value: Any) -> None:
        kind: Any = type(value)
        children = get_children(value)
        if any(it.__name__ == "JITFunction" for it in kind.__mro__):
            return  # Launching a kernel runs none of its Python.
        if issubclass(kind, type):
            if is_user_class(value):
                self.owners.append(value)
                children = [*get_variables(value).values(), *value.__bases__]
        elif issubclass(kind, ModuleType):
            if id(vars(value)) in user_namespaces:
                self.owners.append(value)
                children = list(get_variables(vars(value)).values())
        elif is_mutable(value) or (kind is CachedFunction and may_fill_cache(value)):
            self.mutated[id(value)] = value
        elif get_attributes(value) and (kind is not MethodType):
            self.owners.append(value)
        if kind is FunctionType and id(value.__globals__) in user_namespaces:
            self.add_code(value.__code__, value.__globals__)
            for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
                if name in summarize(value.__code__).stored_cells:
                    self.mutated[id(cell)] = cell
        self.add_values(children if is_triton_class(kind) else [*children, kind])

    def add_values(self, values: Iterable[Any]) -> None:
        self.pending += [(it, (), False) for it in values if type(it) not in ATOMS]

    def propagate(self) -> None:
        while self.pending and len(self.visited) < self.step_limit:
            value, path, is_write = self.pending.popleft()
            identity = tuple(map(id, value)) if type(value) is Code else id(value)
            key = value if type(value) is Import else identity, path, is_write
            if type(value) not in ATOMS and key not in self.visited:
                is_distant = self.is_large and len(self.visited) > NEAREST_STEP_COUNT
                is_repeated = key in previous_steps
                self.visited[key] = previous_steps[key] = value
                if not (is_distant and is_repeated):
                    self.visit(value, path, is_write)
            # Of all decorators and metaclasses, only the user's own may call what they receive.
            if not self.pending and "CALL" in self.features and not self.is_large:
                self.add_values(self.decorated)
                self.decorated.clear()
            if not self.pending and "__subclasses__" in self.features:
                classes = [it for it in self.owners if issubclass(type(it), type)]
                subclasses = [it for base in classes for it in type.__subclasses__(base)]
                self.add_values(it for it in subclasses if (id(it), (), False) not in self.visited)

    def find_aliases(self) -> list[tuple[Any, str]]:
        if not self.is_large:
            return find_holders(self.mutated, user_namespaces.values())
        reached = [it for key, it in self.namespaces.items() if key in user_namespaces]
        holders = find_holders(self.mutated, reached)
        variables = {name: owner[name] for owner, name in holders if type(owner) is dict}
        return holders + [
            (it, name)
            for name, value in variables.items()
            for it in user_namespaces.values()
            if it.get(name) is value
        ]

    def find_library_aliases(self) -> Iterator[tuple[Namespace, str]]:
        """A library may export a container, or the methods of one object as `random` does."""
        kinds: list[Any] = [type(it) for it in self.mutated.values()]
        packages = {sys.modules.get(get_type_package(it)) for it in kinds}
        for namespace in (*self.namespaces.values(), *map(get_attributes, packages)):
            for name, it in namespace.items() if id(namespace) not in user_namespaces else ():
                is_bound = type(it) in (MethodType, BuiltinMethodType)
                is_alias = is_bound or (type(it) in (dict, list, set) and name[:2] != "__")
                if is_alias and id(it.__self__ if is_bound else it) in self.mutated:
                    yield namespace, name

    def apply(self, reason: UnresolvedError) -> None:
        self.propagate()
        # A module that is imported by a computed name may use any object.
        if "import_module" in self.features and not self.is_large:
            for namespace in filterfalse(is_large, user_namespaces.values()):
                self.add_values(filter(is_mutable, get_variables(namespace).values()))
            self.propagate()
        for owner in self.owners:
            is_class, names = issubclass(type(owner), type), self.stored_attributes
            if not is_class and not issubclass(type(owner), ModuleType):
                names = names & get_attributes(owner).keys()
            self.writes += [(owner, name) for name in names]
            if is_class and self.features & {"LOAD_BUILD_CLASS", "type"}:
                self.writes.append((owner, "__subclasses__"))
        for key in [it for it in self.mutated if it in invalidated_objects]:
            del self.mutated[key]
        invalidated_objects.update(self.mutated)
        holders = [*self.find_aliases(), *self.find_library_aliases()] if self.mutated else []
        for owner, name in [*self.writes, *holders]:
            if type(owner) is not dict and not issubclass(type(owner), type):
                owner = get_attributes(owner)
            for each in expand_name(owner, name, self.strings):
                mark_unresolved(owner, each, reason)
        if ANY_NAME in self.environment_keys and any(map(is_large, self.namespaces.values())):
            self.environment_keys = (self.environment_keys | self.strings) - {ANY_NAME}
        sandbox.unresolved_environment.update(dict.fromkeys(self.environment_keys, reason))
        if "sys.path" in self.features:
            sandbox.unresolved_search_path.append(reason)


def expand_name(owner: Namespace | type, name: str, strings: set[str]) -> list[str]:
    if str.__str__(name) != ANY_NAME:
        return [name]
    items = get_variables(owner).items()
    is_class = type(owner) is not dict
    return [
        key
        for key, it in items
        if key in strings or not (is_method(it) if is_class else issubclass(type(it), ModuleType))
    ]


def may_fill_cache(function: Any) -> bool:
    """Whether a call may store a result that differs from what a later call would compute."""
    code = getattr(function.__wrapped__, "__code__", None)
    if not code or id(function.__wrapped__.__globals__) not in user_namespaces:
        return False
    if not code.co_argcount and function.cache_info().currsize:
        return False
    builds_container = any(it.startswith("BUILD_") for it in summarize(code).opcodes)
    return bool(code.co_names or code.co_freevars or builds_container)


def invalidate(
    code: CodeType,
    namespace: Namespace,
    reason: UnresolvedError,
    operands: Iterable[Any] = (),
    *,
    rebinds: bool = True,
) -> Effects:
    """Makes unresolved what `code` may change, and with `rebinds` the globals that it binds."""
    summary, effects = summarize(code), Effects(namespace)
    with sandbox.limit_time(0):
        effects.add_code(code, namespace)
        effects.add_values(operands)
        paths = [it for it in effects.pending if type(it[0]) is not Code and not it[2]]
        effects.apply(reason)
    for star in summary.definitions.get("*", ()) if rebinds else ():
        source: Any = resolve(star, namespace)
        exports = get_attributes(source and effects.add_import(source.module))
        names = [it for it in exports if not it.startswith("__")]
        if not exports or ANY_NAME in exports:
            unimported = [it for it in effects.namespaces.values() if "__builtins__" not in it]
            for owner in (namespace, *(it for it in unimported if "__path__" in it)):
                names += [*expand_name(owner, ANY_NAME, set()), ANY_NAME]
        for name in names:
            mark_unresolved(namespace, name, reason)
    for name in summary.bound if rebinds else ():
        definitions = [resolve(it, namespace) for it in summary.definitions.get(name, ())]
        mark_unresolved(namespace, name, reason, [*definitions, Operands(paths)])
    return effects
