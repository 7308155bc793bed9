"""Unresolved values, and the dictionary keys that make every lookup of one raise."""

from __future__ import annotations

import copy
import dis
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, NoReturn

Namespace = dict[str, Any]
Location = tuple[str, int]
NAME_STORES = {"STORE_NAME", "STORE_GLOBAL"}
LOADS = {"LOAD_NAME", "LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM"}

# The globals of the users' modules, by id.
user_namespaces: dict[int, Namespace] = {}
# For each of those, the lines whose exceptions may be caught, by the line of the `try` or `with`.
handled_lines: dict[int, dict[int, range]] = {}
# A bare `except:` can catch an UnresolvedError, so each one is also recorded here.
raised_errors: list[UnresolvedError] = []
# Predicates for the frames in which a compiler scans globals without using their values.
scan_predicates: list[Callable[[FrameType], bool]] = []


class UnresolvedError(BaseException):
    """A value that the build cannot know. It is no Exception, so that no fallback handles it."""

    def __init__(self, cause: str, help_text: str = "", *, kind: str = "") -> None:
        """`kind` is "import" for a missing package, and "timeout" for an interrupted statement."""
        super().__init__(cause)
        self.cause, self.help_text, self.kind = cause, help_text, kind
        self.location: Location | None = None
        # The variable that was read, and the first one that the cause left unresolved.
        self.name: str | None = None
        self.origin: str | None = None

    def throw(self, name: str | None = None) -> NoReturn:
        error = copy.copy(self)
        error.name = name
        raised_errors.append(error)
        raise error


def get_package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def is_user_frame(frame: FrameType) -> bool:
    return id(frame.f_globals) in user_namespaces


def is_scan(frame: FrameType) -> bool:
    return any(predicate(frame) for predicate in scan_predicates)


def has_handler(frame: FrameType | None, *, across_imports: bool = True) -> bool:
    """Whether user code may catch an exception that is raised in `frame`."""
    while frame:
        for start, lines in handled_lines.get(id(frame.f_globals), {}).items():
            if frame.f_lineno in lines and start >= frame.f_code.co_firstlineno:
                return True
        if not across_imports and frame.f_code.co_name == "<module>" and is_user_frame(frame):
            break
        frame = frame.f_back
    return False


class Unresolved:
    """Raises on any operation. `is` cannot raise, so names are guarded by their keys too."""

    def __init__(self, reason: UnresolvedError, candidates: list[Any] | None = None) -> None:
        self.reason = reason
        # What the real value may be or refer to, for finding the effects of code that uses it.
        self.candidates = [] if candidates is None else candidates

    def __getattribute__(self, name: str) -> Any:
        frame = sys._getframe(1)
        if get_package(frame) == __package__ or is_scan(frame):
            return object.__getattribute__(self, name)
        self.reason.throw()

    def throw(self, *_: Any, **__: Any) -> NoReturn:
        self.reason.throw()


OPERATORS = "add sub mul truediv floordiv mod pow lshift rshift and or xor"
PROTOCOLS = "bool call contains eq format get getitem hash index iter len lt le gt ge ne repr"
for method in [*PROTOCOLS.split(), *OPERATORS.split(), *(f"r{it}" for it in OPERATORS.split())]:
    setattr(Unresolved, f"__{method}__", Unresolved.throw)


class UnresolvedObject(Unresolved):
    """Known to be true and not None, such as the version string of ROCm on an AMD target."""

    def __bool__(self) -> bool:
        return True


def get_opcode(frame: FrameType) -> str:
    opcodes = frame.f_code.co_code[frame.f_lasti :: 2]
    return dis.opname[next(opcode for opcode in opcodes if opcode != dis.EXTENDED_ARG)]


class GuardedName(str):
    """The key of an unresolved variable. A dictionary compares keys on each lookup, so this sees
    a read by name, `getattr`, `hasattr`, `in` and `globals().get` alike."""

    __hash__ = str.__hash__
    namespace: Namespace
    reason: UnresolvedError

    def is_readable(self, frame: FrameType) -> bool:
        return False

    def __eq__(self, other: object) -> bool:
        if str.__eq__(self, other) is not True:
            return False
        frame = sys._getframe(1)
        if get_package(frame) == __package__:
            return True
        opcode = get_opcode(frame)
        binds_submodule = frame.f_code.co_name == "_find_and_load_unlocked"
        is_local_store = opcode in NAME_STORES and frame.f_globals is self.namespace
        if is_local_store or binds_submodule or opcode == "STORE_ATTR":
            # The lookup restarts, and inserts an ordinary key.
            self.namespace.pop(self, None)
            return False
        if opcode.startswith("DELETE_") or self.is_readable(frame):
            return True
        if not is_scan(frame):
            self.reason.throw(str.__str__(self))
        return False

    def __getattribute__(self, name: str) -> Any:
        """Code that iterates over the namespace must not conclude that this name is bound."""
        if is_user_frame(sys._getframe(1)):
            self.reason.throw(str.__str__(self))
        return object.__getattribute__(self, name)

    @classmethod
    def bind(cls, namespace: Namespace, name: str, value: Any, reason: UnresolvedError) -> None:
        key = cls(str.__str__(name))
        key.namespace, key.reason = namespace, reason
        namespace.pop(name, None)
        namespace[key] = value


class ConditionalName(GuardedName):
    """Either has its value or is unbound. It is readable where the latter would be fatal."""

    def is_readable(self, frame: FrameType) -> bool:
        if get_package(frame) in ("triton", "kiln_triton"):
            return True
        return get_opcode(frame) in LOADS and not has_handler(frame)


class LibraryName(GuardedName):
    """In a library that the build itself may need, so only users' code finds it unresolved."""

    def is_readable(self, frame: FrameType) -> bool:
        return not is_user_frame(frame)
