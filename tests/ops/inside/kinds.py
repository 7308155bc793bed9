"""A call of each kind of operator in `kinds.yaml`, written once for all frameworks.

Each maps a vector `x` of SIZE elements to another.
"""

import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

SIZE = 6
X = np.arange(1, SIZE + 1, dtype=np.float32)


class Kind(NamedTuple):
    # Its first argument adapts a framework: see `PackageApi` in torch_transform_checks.py.
    call: Callable[[Any, Any], Any]
    reference: Callable[[np.ndarray], np.ndarray]
    mutates: bool = False
    depends_on_input: bool = True


def get_written(api, result, argument):
    """PyTorch writes the argument; JAX and TensorFlow return its new value."""
    return argument if api.writes_arguments else result


def call_in_place(api, x):
    total = 2 * x
    return get_written(api, api.ops.in_place(total, x), total)


def call_in_place_aliased(api, x):
    total = 2 * x
    return get_written(api, api.ops.in_place(total, total), total)


def call_in_place_twice(api, x):
    total = 2 * x
    total = get_written(api, api.ops.in_place(total, x), total)
    return get_written(api, api.ops.in_place(total, x), total)


def call_in_place_with_output(api, x):
    state = 2 * x
    result = api.ops.in_place_with_output(state, x)
    state, previous = (state, result) if api.writes_arguments else result
    return state + 10 * previous


def call_out_argument(api, x):
    out = 0 * x
    return get_written(api, api.ops.out_argument(x, out, 3.0), out)


def call_strided(api, x):
    columns = api.ops.strided(api.reshape(x, (2, 3))[:, 1:])
    return x * api.reshape(columns, (4,))[2]


def call_column_major(api, x):
    return api.reshape(api.ops.column_major(api.reshape(x, (2, 3)), 3.0), (SIZE,))


KINDS = {
    "functional": Kind(lambda api, x: api.ops.functional(x, 3.0), lambda x: 3 * x),
    "in_place": Kind(call_in_place, lambda x: 2 * x + x[::-1], mutates=True),
    "in_place_aliased": Kind(call_in_place_aliased, lambda x: 2 * (x + x[::-1]), mutates=True),
    "in_place_twice": Kind(call_in_place_twice, lambda x: 2 * (x + x[::-1]), mutates=True),
    "in_place_with_output": Kind(call_in_place_with_output, lambda x: 21 * x, mutates=True),
    "out_argument": Kind(call_out_argument, lambda x: 3 * x, mutates=True),
    "zeroed": Kind(lambda api, x: api.ops.zeroed(x), lambda x: x[::-1]),
    "two_outputs": Kind(lambda api, x: api.ops.two_outputs(x)[1], lambda x: x),
    "optional_absent": Kind(lambda api, x: api.ops.optional(x), lambda x: x),
    "optional_present": Kind(lambda api, x: api.ops.optional(x, x), lambda x: 2 * x),
    "strided": Kind(call_strided, lambda x: x * x[4]),
    "column_major": Kind(call_column_major, lambda x: 3 * x),
    "shapeless": Kind(
        lambda api, x: api.reshape(api.ops.shapeless(x, 3, 2, 3), (SIZE,)), lambda x: x
    ),
    "small_struct": Kind(lambda api, x: api.ops.small_struct(x, api.factor), lambda x: 3 * x),
    "no_input": Kind(
        lambda api, x: api.call_without_input("no_input", x, SIZE),
        lambda x: np.arange(SIZE, dtype=np.float32),
        depends_on_input=False,
    ),
}
DEPENDENT_KINDS = [name for name, kind in KINDS.items() if kind.depends_on_input]
FACTOR = struct.pack("f", 3)

# Kernels that write through a pointer that no argument declares, and the digits to append.
HIDDEN_EFFECT_KINDS = ["append_by_struct", "append_and_return", "append_by_address"]
DIGITS = (1, 1, 2, 3)


def pack_update(address, digit):
    return struct.pack("Pff", address, digit, 0)


def create_model(api, kind):
    """The sum has a gradient even if the operator's is lost."""
    call = KINDS[kind].call
    return lambda x: x + call(api, x)


def compute_expected(kind, x=X):
    return np.apply_along_axis(lambda row: row + KINDS[kind].reference(row), -1, x)
