# {{ generated }}
"""Registers the XLA FFI handler, and calls it."""

import ctypes
import operator
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import io_callback

LIBRARY = "{{ name }}"
TARGET = "kiln_{{ name }}"

# These follow kiln-ops.h and glue.cc.
TYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float8_e4m3fn", "float8_e5m2", "float16", "bfloat16", "float32", "float64"),
)
MAX_RANK = 16
ABSENT, OPERAND, CONSTANT = range(3)

_native = ctypes.CDLL(str(Path(__file__).with_name("_native.so")))
_native.kiln_jax_trace.restype = ctypes.c_char_p
for _platform in ("cpu", "CUDA", "ROCM"):
    _handler = jax.ffi.pycapsule(_native[f"kiln_jax_{_platform.lower()}"])
    jax.ffi.register_ffi_target(TARGET, _handler, platform=_platform)


class Param(NamedTuple):
    name: str
    kind: str
    opaque_layout: bool = False
    order: tuple[int, ...] = ()


class Given(NamedTuple):
    """How a parameter reaches the handler. A constant has its type and its bits."""

    how: int
    type: int = 0
    bits: int = 0


def _type_number(dtype: Any) -> int:
    return TYPES.index(str(dtype)) if str(dtype) in TYPES else len(TYPES)


def _constant(kind: str, value: Any) -> Given:
    if kind == "type":
        return Given(CONSTANT, _type_number(jnp.dtype(value)))
    if kind == "real":
        type, code = "float64", "d"
    else:
        value = bool(value) if kind == "flag" else operator.index(value)
        type, code = ("int64", "q") if value < 0 else ("uint64", "Q")
    return Given(CONSTANT, TYPES.index(type), *struct.unpack("q", struct.pack(code, value)))


def _traced_scalar(kind: str, value: Any) -> Any:
    inexact = jnp.issubdtype(value.dtype, jnp.inexact)
    if value.ndim or (inexact and kind != "real"):
        raise TypeError(f"it is {value.aval}")
    # An integer stays one, since float32 would round it and the function may take integers.
    if inexact:
        return value.astype(float)
    return value if value.dtype.itemsize >= 4 else value.astype(jnp.int32)


def _convert_array(param: Param, value: Any) -> Any:
    if isinstance(value, bytes):
        value = np.frombuffer(value, np.uint8)
    if param.opaque_layout and isinstance(value, np.ndarray) and not value.flags.c_contiguous:
        raise ValueError("it must be contiguous, since another argument may hold its strides")
    return jnp.asarray(value)


def _get_varying_axes(operand: Any) -> frozenset[Any]:
    """The mesh axes over which it differs between devices, under `shard_map`."""
    if hasattr(operand.aval, "manual_axis_type"):
        return frozenset(operand.aval.manual_axis_type.varying)
    return frozenset(getattr(operand.aval, "vma", ()))  # its name in earlier releases


def _call_in_order(operands: Sequence[Any], **attributes: Any) -> None:
    """Calls a kernel that has no result, and so no data dependency that would order it.

    XLA reorders custom calls that have side effects, but not ordered callbacks. A token, which the
    handler ignores, places the call between two of those.
    """
    token_type = jax.ShapeDtypeStruct((), np.int32)
    token = io_callback(lambda: np.int32(0), token_type, ordered=True)
    call = jax.ffi.ffi_call(TARGET, token_type, has_side_effect=True, vmap_method="sequential")
    io_callback(lambda _: None, None, call(*operands, token, **attributes), ordered=True)


def _restore(param: Param, result: Any) -> Any:
    transposed = param.order and result is not None
    return result.transpose(np.argsort(param.order)) if transposed else result


class Operator:
    def __init__(self, name: str, *params: Param, has_side_effect: bool = False) -> None:
        self.name, self.params, self.has_side_effect = name, params, has_side_effect
        self.jitted = jax.jit(self.trace, static_argnums=0)

    def __call__(self, *values: Any) -> Any:
        remaining = iter(values)
        given, operands = [], []
        for param in self.params:
            try:
                how, operand = self.convert(param, remaining)
            except (TypeError, ValueError, struct.error) as error:
                raise TypeError(f"{self.where(param)} cannot take this value: {error}") from None
            given.append(how)
            operands.append(operand)
        results = self.jitted(tuple(given), operands)
        if self.has_side_effect:
            # Dispatch is asynchronous, and no result stands for the memory that it writes.
            jax.effects_barrier()
        return results

    @staticmethod
    def convert(param: Param, remaining: Any) -> tuple[Given, Any]:
        kind = param.kind
        if kind in ("input", "in_place"):
            value = next(remaining)
            if value is None:
                return Given(ABSENT), None
            return Given(OPERAND), _convert_array(param, value)
        if kind not in ("integer", "real", "flag", "type"):
            return Given(ABSENT), None
        value = next(remaining)
        if isinstance(value, jax.core.Tracer):
            return Given(OPERAND), _traced_scalar(kind, value)
        return _constant(kind, value), None

    def check(self, given: Sequence[Given], operands: Sequence[Any]) -> list[tuple[list[int], str]]:
        """Makes the handler's own checks, and returns each array's shape and type."""
        rows = np.zeros((len(given), len(Given._fields) + 1 + MAX_RANK), np.int64)
        for row, how, operand in zip(rows, given, operands, strict=True):
            cells: Sequence[int] = how
            if operand is not None:
                shape = operand.shape[:MAX_RANK]
                cells = (OPERAND, _type_number(operand.dtype), 0, operand.ndim, *shape)
            row[: len(cells)] = cells
        bad_type = ctypes.c_bool()
        failure = _native.kiln_jax_trace(self.name.encode(), rows.ctypes, ctypes.byref(bad_type))
        if failure:
            raise (TypeError if bad_type.value else ValueError)(failure.decode())
        return [(shape[:rank], TYPES[type]) for _, type, _, rank, *shape in rows.tolist()]

    def trace(self, given: Sequence[Given], operands: Sequence[Any]) -> Any:
        # Each is keyed by the parameter's index.
        inputs: dict[int, Any] = {}
        outputs: dict[int, Any] = {}
        aliases: dict[int, int] = {}
        for index, (shape, dtype) in enumerate(self.check(given, operands)):
            param, operand = self.params[index], operands[index]
            in_place = param.kind == "in_place" and operand is not None
            if in_place:
                aliases[len(inputs)] = len(outputs)
            if operand is not None:
                inputs[index] = operand.transpose(param.order) if param.order else operand
            if in_place or param.kind == "output":
                if jax.dtypes.canonicalize_dtype(dtype) != dtype:
                    raise TypeError(f"{self.where(param)} is {dtype}, which needs jax_enable_x64")
                stored = [shape[axis] for axis in param.order] or shape
                outputs[index] = jax.ShapeDtypeStruct(stored, dtype)
        attributes = {"kernel": self.name, "given": np.array(given, np.int64).ravel()}
        if not any(param.kind in ("in_place", "output") for param in self.params):
            _call_in_order([*inputs.values()], **attributes)
            return ()
        call = jax.ffi.ffi_call(
            TARGET,
            [*outputs.values()],
            has_side_effect=self.has_side_effect,
            vmap_method="sequential",
            input_output_aliases=aliases,
        )
        arrays = call(*inputs.values(), **attributes)
        # ffi_call types its results as equal on all devices, whatever its operands are.
        if varying_axes := frozenset().union(*map(_get_varying_axes, inputs.values())):
            arrays = jax.lax.pcast(arrays, tuple(sorted(varying_axes, key=str)), to="varying")
        returned = dict(zip(outputs, arrays, strict=True))
        results = tuple(
            _restore(param, returned.get(index))
            for index, param in enumerate(self.params)
            if param.kind in ("in_place", "output")
        )
        return results[0] if len(results) == 1 else results

    def where(self, param: Param) -> str:
        return f"{LIBRARY}.{self.name}: `{param.name}`"
