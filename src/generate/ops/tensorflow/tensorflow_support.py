# {{ generated }}
"""Loads the ops, and turns Python values into their inputs and attributes."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

LIBRARY = "{{ name }}"

raw_ops = tf.load_op_library(str(Path(__file__).with_name("_native.so")))


class Param(NamedTuple):
    name: str
    kind: str
    alias: str
    optional: bool = False
    opaque_layout: bool = False
    order: tuple[int, ...] = ()


def _array(param: Param, value: Any) -> Any:
    if value is None and param.optional:
        return []
    if param.opaque_layout and isinstance(value, np.ndarray) and not value.flags.c_contiguous:
        raise ValueError("it must be contiguous, since another argument may hold its strides")
    value = tf.convert_to_tensor(
        np.frombuffer(value, np.uint8) if isinstance(value, bytes) else value
    )
    # Another rank goes through, for the op to refuse.
    if param.order and value.shape.rank in (None, len(param.order)):
        value = tf.transpose(value, param.order)
    return [value] if param.optional else value


def _convert_scalar(param: Param, value: Any) -> dict[str, Any]:
    """Returns the op's input for a scalar, and the attribute that marks a uint64."""
    dtype = {"integer": tf.int64, "real": tf.float64, "flag": tf.bool}[param.kind]
    if param.kind == "integer" and isinstance(value, int | np.integer | np.ndarray):
        # With int64 as a hint, TensorFlow would wrap a larger value.
        value = tf.convert_to_tensor(np.asarray(value))
    value = tf.convert_to_tensor(value, dtype_hint=dtype)
    if param.kind == "integer" and not value.dtype.is_integer:
        raise TypeError(f"it is {value.dtype.name}, not an integer")
    if value.dtype.is_complex:
        raise TypeError(f"it is {value.dtype.name}, not a real number")
    arguments = {f"in_{param.alias}": tf.cast(value, dtype)}
    if param.kind == "integer" and value.dtype == tf.uint64:
        arguments[f"unsigned_{param.alias}"] = True
    return arguments


class Operator:
    def __init__(self, name: str, op_name: str, *params: Param) -> None:
        self.name, self.raw = name, getattr(raw_ops, op_name)
        given = ("input", "in_place", "integer", "real", "flag", "type")
        self.given = [param for param in params if param.kind in given]
        self.returned = [param for param in params if param.kind in ("in_place", "output")]

    def __call__(self, *values: Any) -> Any:
        arguments = {}
        for param, value in zip(self.given, values, strict=True):
            try:
                if param.kind == "type":
                    arguments[f"type_{param.alias}"] = tf.as_dtype(value)
                elif param.kind in ("input", "in_place"):
                    arguments[f"in_{param.alias}"] = _array(param, value)
                else:
                    arguments.update(_convert_scalar(param, value))
            except (TypeError, ValueError) as error:
                where = f"{LIBRARY}.{self.name}: `{param.name}`"
                raise TypeError(f"{where} cannot take this value: {error}") from None
        outputs = self.raw(**arguments)
        if len(self.returned) == 1:
            return self.restore(self.returned[0], outputs)
        return tuple(self.restore(param, outputs[i]) for i, param in enumerate(self.returned))

    @staticmethod
    def restore(param: Param, output: Any) -> Any:
        if param.optional:
            if not isinstance(output, list | tuple) or not output:
                return None
            (output,) = output
        return tf.transpose(output, np.argsort(param.order)) if param.order else output
