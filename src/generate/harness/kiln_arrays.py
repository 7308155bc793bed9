"""Converts test buffers to NumPy arrays for `inputs` and `reference`, and converts them back."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

WORK = Path.cwd()
FILES = WORK / "files"
STORAGE = {"bool": "u1", "fp8e4nv": "u1", "fp8e5": "u1", "bf16": "u2"}
FP8_FINITE_CODES = {"fp8e4nv": 0x7F, "fp8e5": 0x7C}
# A NaN that marks the output elements that the reference has not filled.
UNFILLED = np.uint64(0x7FF8_0000_0000_A5A5)


class Mistake(Exception):
    """A fault in the user's files, with its remedy."""


def storage(element: str) -> Any:
    if element in STORAGE:
        return np.dtype(STORAGE[element])
    return np.dtype(f"{element[0]}{int(element.lstrip('fpiu')) // 8}")


def decode(element: str, raw: Any) -> Any:
    """A fresh array of the values: float64, bool, or the integer type itself."""
    if element == "bool":
        return raw != 0
    if element == "bf16":
        raw = (raw.astype("u4") << 16).view("f4")
    elif element == "fp8e5":
        raw = (raw.astype("u2") << 8).view("f2")
    elif element == "fp8e4nv":
        codes = raw.astype("u2")
        scaled = ((codes & 0x80) << 8 | (codes & 0x7F) << 7).view("f2")
        raw = np.where(codes & 0x7F == 0x7F, np.nan, scaled.astype("f8") * 256)
    return raw.astype("f8" if raw.dtype.kind == "f" else raw.dtype)


def encode(element: str, values: Any) -> Any:
    """Rounds to the nearest, ties to even. fp8 saturates, as GPUs do."""
    if element == "bf16":
        bits = values.astype("f4").view("u4")
        rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
        return np.where(np.isnan(values), 0x7FC0, rounded).astype("u2")
    if element in FP8_FINITE_CODES:
        steps = decode(element, np.arange(FP8_FINITE_CODES[element], dtype="u1"))
        boundaries, sizes = (steps[:-1] + steps[1:]) / 2, np.abs(values)
        down, up = (boundaries.searchsorted(sizes, side) for side in ("left", "right"))
        codes = np.where(down % 2 == 0, down, up)
        if element == "fp8e5":
            codes[np.isinf(values)] = 0x7C
        return np.where(np.isnan(values), 0x7F, codes | np.signbit(values) << 7).astype("u1")
    return values.astype(storage(element))


class Array:
    """One buffer, from its lowest element to its highest."""

    def __init__(self, name: str, spec: dict[str, Any]) -> None:
        self.name, self.element, self.role = name, spec["element"], spec["role"]
        self.axes, self.origin, self.span = spec["axes"], spec["origin"], spec["span"]
        self.pattern: str | None = spec["initial"]
        self.replaced: Any = None
        self.expected: Any = None
        # Which elements the reference changed; None if it changed all, or did not run.
        self.mask: Any = None

    def take_recording(self, file: str, recording: Any) -> None:
        """What the recording leaves out is random before the call, and unknown after it."""
        before, after = (recording.get(f"{side}.{self.name}") for side in ("in", "out"))
        if after is None and any(key.startswith("out.") for key in recording):
            after = before
        size = storage(self.element).itemsize
        if self.axes is None:
            known = before if before is not None or self.role in ("in", "in_out") else after
            if known is None:
                raise Mistake(f"{file} lacks `{self.name}`; give its shape, or record it again")
            self.span = known.nbytes // size
            self.axes = [(self.span, 1)]

        def elements(data: Any) -> Any:
            if data.nbytes < self.span * size:
                raise Mistake(
                    f"{file} holds {data.nbytes} bytes for `{self.name}`, whose shape needs "
                    f"{self.span * size}; record the call again, or correct the test's values"
                )
            return np.frombuffer(data.tobytes(), storage(self.element), self.span)

        if before is not None and self.role in ("in", "in_out"):
            self.replaced = elements(before)
        if after is not None and self.role != "in":
            self.expected = elements(after)

    def raw(self) -> Any:
        if self.replaced is not None:
            return self.replaced
        if self.pattern is None:
            return np.zeros(self.span, storage(self.element))
        pattern = np.fromfile(WORK / self.pattern, storage(self.element))
        return np.tile(pattern, -(-self.span // len(pattern)))[: self.span]

    def values(self) -> Any:
        flat = decode(self.element, self.raw())
        if self.role == "zeroed":
            self.shaped(flat)[...] = 0
        elif self.role == "out" and flat.dtype.kind == "f":
            flat.view("u8")[...] = UNFILLED
        elif self.role == "out" and flat.dtype.kind == "b":
            flat[...] = False
        return flat

    def shaped(self, flat: Any) -> Any:
        shape = [extent for extent, _ in self.axes]
        strides = [stride * flat.itemsize for _, stride in self.axes]
        return np.lib.stride_tricks.as_strided(flat[self.origin :], shape, strides)

    def find_changes(self, flat: Any) -> Any:
        """A mask of the elements in which `flat` differs from `values()`."""
        if self.role == "out" and flat.dtype.kind == "f":
            return flat.view("u8") != UNFILLED
        before, after = self.values(), decode(self.element, encode(self.element, flat))
        return (before != after) & ~(np.isnan(before) & np.isnan(after))


def place(function: Callable[..., Any]) -> str:
    code = getattr(inspect.unwrap(function), "__code__", None)
    line = f"{code.co_filename}:{code.co_firstlineno}: " if code else ""
    return f"{line}`{getattr(function, '__name__', function)}`"


def bind_arguments(
    function: Callable[..., Any], values: dict[str, Any], arrays: dict[str, Array]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns a new flat copy of each array that `function` names, and its keyword arguments."""
    parameters = inspect.signature(function).parameters.values()
    known = [*arrays, *values]
    names = known if any(p.kind == p.VAR_KEYWORD for p in parameters) else []
    for parameter in parameters:
        if parameter.name in known:
            names = [*names, parameter.name]
        elif parameter.default is parameter.empty and "VAR" not in parameter.kind.name:
            raise Mistake(
                f"{place(function)} takes `{parameter.name}`, which the test cannot give; "
                f"use any of: {', '.join(known)}"
            )
    flats = {name: array.values() for name, array in arrays.items() if name in names}
    given = {name: value for name, value in values.items() if name in names}
    given.update((name, arrays[name].shaped(flat)) for name, flat in flats.items())
    return flats, given


def fill_inputs(
    function: Callable[..., Any], values: dict[str, Any], arrays: dict[str, Array]
) -> None:
    flats, arguments = bind_arguments(function, values, arrays)
    result, changed = function(**arguments), False
    for name, flat in flats.items():
        array = arrays[name]
        if array.role in ("in", "in_out"):
            filled = encode(array.element, flat)
            if array.pattern is None or filled.tobytes() != array.raw().tobytes():
                array.replaced, changed = filled, True
    if result is not None and not changed:
        raise Mistake(f"{place(function)} returns its result; fill it in place: `x[...] = value`")


def find_rebound(function: Callable[..., Any], arguments: dict[str, Any]) -> set[str]:
    """Calls `function`, and returns the array parameters that it binds to other memory."""
    code, final_locals = getattr(inspect.unwrap(function), "__code__", None), {}

    def save_locals(frame: Any, event: str, _: Any) -> None:
        if event == "return" and frame.f_code is code:
            final_locals.update(frame.f_locals)

    sys.setprofile(save_locals)
    try:
        function(**arguments)
    finally:
        sys.setprofile(None)
    return {
        name
        for name, array in arguments.items()
        if isinstance(array, np.ndarray)
        and final_locals.get(name) is not None
        and not np.may_share_memory(final_locals[name], array)
    }


def writes_to(function: Callable[..., Any], arguments: dict[str, Any], names: list[str]) -> bool:
    """Whether `function` writes to one of the arrays `names`, even with unchanged values."""
    for name in names:
        arguments[name].flags.writeable = False
    try:
        function(**arguments)
    except ValueError:
        return True
    return False


def fill_expected(
    function: Callable[..., Any], values: dict[str, Any], arrays: dict[str, Array]
) -> None:
    flats, arguments = bind_arguments(function, values, arrays)
    function(**arguments)
    writable = [name for name, array in arrays.items() if array.role != "in" and array.span]
    outputs = [name for name in writable if name in flats]
    masks = {name: arrays[name].find_changes(flats[name]) for name in outputs}

    # Any integer or bool may be a result, so only a call with other initial values shows whether
    # an unchanged element was filled.
    ambiguous = [
        name
        for name in outputs
        if arrays[name].role == "out"
        and flats[name].dtype.kind != "f"
        and not arrays[name].shaped(masks[name]).all()
    ]
    if ambiguous:
        second_flats, arguments = bind_arguments(function, values, arrays)
        inverted = {name: ~second_flats[name] for name in ambiguous}
        for name in ambiguous:
            second_flats[name][...] = inverted[name]
        function(**arguments)
        for name in ambiguous:
            masks[name] |= second_flats[name] != inverted[name]

    unchanged = [name for name in outputs if not masks[name].any()]
    unfilled = [name for name in unchanged if arrays[name].role != "in_out"]
    if writable and unchanged == outputs:
        # A result may equal the initial data, and a loop over an empty input writes nothing.
        has_empty_input = any(arrays[name].role == "in" and not arrays[name].span for name in flats)
        initialized = [name for name in outputs if arrays[name].role != "out"]
        arguments = bind_arguments(function, values, arrays)[1]
        if not (outputs and has_empty_input) and not writes_to(function, arguments, initialized):
            name = (unfilled or outputs or writable)[-1]
            raise Mistake(
                f"{place(function)} filled no output; it must take `{name}`, "
                f"and write `{name}[...] = result`"
            )
    if unfilled:
        rebound = find_rebound(function, bind_arguments(function, values, arrays)[1])
        for name in sorted(rebound.intersection(unfilled)):
            raise Mistake(
                f"{place(function)} rebinds `{name}` and does not fill it; "
                f"write `{name}[...] = result`"
            )

    for name in outputs:
        array, flat = arrays[name], flats[name]
        if flat.dtype.kind == "f" and name not in unchanged and np.isnan(array.shaped(flat)).all():
            raise Mistake(
                f"{place(function)} made all of `{name}` NaN, which tests nothing; "
                "give the kernel an `inputs` function that makes valid data"
            )
        array.expected = encode(array.element, flat)
        array.mask = None if array.shaped(masks[name]).all() else masks[name]


def plain(value: Any) -> Any:
    if isinstance(value, dict):
        return float(value["float"]) if "float" in value else value["dtype"]
    return value


def compute(number: int, task: dict[str, Any], functions: dict[str, Any]) -> dict[str, Any]:
    values = {name: plain(value) for name, value in task["values"].items()}
    arrays = {name: Array(name, spec) for name, spec in task["arrays"].items()}
    if task["recorded"]:
        try:
            with np.load(FILES / task["recorded"]) as archive:
                recording = dict(archive)
        except Exception as error:
            raise Mistake(f"{task['recorded']} is no recording ({error}); record again") from None
        for array in arrays.values():
            array.take_recording(task["recorded"], recording)
    if "inputs" in functions and all(array.expected is None for array in arrays.values()):
        fill_inputs(functions["inputs"], values, arrays)
    if "reference" in functions:
        fill_expected(functions["reference"], values, arrays)

    counts = {name: array.span for name, array in arrays.items()}
    reply: dict[str, Any] = {"initial": {}, "expected": {}, "counts": counts}
    for position, (name, array) in enumerate(arrays.items()):
        files = [
            ("initial", name, array.replaced),
            ("expected", name, array.expected),
            ("expected", f"{name}.mask", array.mask),
        ]
        for index, (kind, key, data) in enumerate(files):
            if data is not None:
                reply[kind][key] = f"{number}.{position}.{index}"
                data.tofile(WORK / reply[kind][key])
    return reply
