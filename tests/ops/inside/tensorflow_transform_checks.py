"""Each kind of operator under each TensorFlow transform: the right result, or a clear error."""

import tempfile

import kinds_tensorflow
import numpy as np
import pytest
import tensorflow as tf
from kinds import (
    DEPENDENT_KINDS,
    DIGITS,
    FACTOR,
    HIDDEN_EFFECT_KINDS,
    KINDS,
    X,
    compute_expected,
    create_model,
    pack_update,
)
from numpy.testing import assert_array_equal


class Api:
    ops, reshape, factor = kinds_tensorflow, staticmethod(tf.reshape), FACTOR
    writes_arguments = False

    def call_without_input(self, name, x, *args):
        return getattr(self.ops, name)(*args)


def trace(function, **options):
    return tf.function(function, autograph=False, **options)


def save_and_reload(function):
    module = tf.Module()
    module.run = trace(function, input_signature=[tf.TensorSpec([None])])
    with tempfile.TemporaryDirectory() as directory:
        tf.saved_model.save(module, directory)
        return tf.saved_model.load(directory).run


def run_in_dataset(function):
    return lambda x: tf.data.Dataset.from_tensors(x).map(trace(function)).get_single_element()


def run_in_while_loop(function):
    def run_step(index, x):
        return index + 1, tf.reshape(function(x), X.shape)

    return trace(lambda x: tf.while_loop(lambda index, x: index < 1, run_step, (0, x))[1])


TRANSFORMS = {
    "eager": lambda f: f,
    "function": trace,
    # Grappler evaluates these calls while it optimizes the graph.
    "constant_folding": lambda f: lambda x: trace(lambda: f(tf.constant(X)))(),
    "saved_model": save_and_reload,
    "vectorized_map": lambda f: lambda x: tf.vectorized_map(f, x[None])[0],
    "map_fn": lambda f: trace(lambda x: tf.map_fn(f, x[None])[0]),
    "while_loop": run_in_while_loop,
    "cond": lambda f: trace(lambda x: tf.cond(x[0] > 0, lambda: f(x), lambda: x)),
    "dataset": run_in_dataset,
}


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("kind", KINDS)
def test_values(transform, kind):
    x, transformed = tf.constant(X), TRANSFORMS[transform](create_model(Api(), kind))
    for _ in range(2):
        assert_array_equal(transformed(x), compute_expected(kind))
    assert_array_equal(x, X)


@pytest.mark.parametrize("kind", DEPENDENT_KINDS)
def test_xla_is_an_error(kind):
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"unsupported operations.*Kinds"):
        trace(create_model(Api(), kind), jit_compile=True)(tf.constant(X))


def compute_gradient(function, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        result = function(x)
    return tape.gradient(result, x)


def compute_tangent(function, x):
    with tf.autodiff.ForwardAccumulator(x, x) as accumulator:
        result = function(x)
    return accumulator.jvp(result)


DERIVATIVES = {
    "tape": compute_gradient,
    "tape_in_function": lambda f, x: trace(lambda x: compute_gradient(f, x))(x),
    "symbolic": lambda f, x: trace(lambda x: tf.gradients(f(x), x))(x),
    "forward": compute_tangent,
    **{
        f"tape_of_{name}": lambda f, x, name=name: compute_gradient(TRANSFORMS[name](f), x)
        for name in ("function", "saved_model", "vectorized_map", "cond")
    },
}


@pytest.mark.parametrize("derivative", DERIVATIVES)
@pytest.mark.parametrize("kind", DEPENDENT_KINDS)
def test_derivatives_are_errors(derivative, kind):
    with pytest.raises(LookupError, match="Kinds"):
        DERIVATIVES[derivative](create_model(Api(), kind), tf.constant(X))


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("kind", HIDDEN_EFFECT_KINDS)
def test_hidden_effects_are_kept_in_order(transform, kind):
    state = np.zeros(1, np.float32)
    address = state.ctypes.data

    def append_digits(x):
        for digit in DIGITS:
            arguments = (pack_update(address, digit),)
            getattr(kinds_tensorflow, kind)(
                *((address, digit) if kind == "append_by_address" else arguments)
            )
        return x + 1

    transformed = TRANSFORMS[transform](append_digits)
    for _ in range(2):
        state[0] = 0
        transformed(tf.constant(X))
        assert state[0] == 1123


def test_a_numpy_view_is_not_copied_while_the_caller_passes_its_stride():
    view = np.arange(12, dtype=np.float32).reshape(2, 6)[:, :3]
    with pytest.raises(TypeError, match=r"`x` .* must be contiguous"):
        kinds_tensorflow.shapeless(view, 6, 2, 3)


def test_one_array_as_two_written_arguments():
    def swap(x):
        return kinds_tensorflow.swap(x + 1, x + 1)

    x = tf.constant([[1, 2]], tf.int8)
    for function in (swap, trace(swap)):
        assert_array_equal(function(x), [x + 1, x + 1])


@pytest.mark.parametrize("convert", [int, np.uint64, lambda value: tf.constant(value, tf.uint64)])
def test_64_bit_scalars(convert):
    split_bits = kinds_tensorflow.split_bits
    for function in (split_bits, trace(split_bits)):
        assert_array_equal(function(convert(2**63 + 5), -(2**63)), [2**31, 5, 1])
        errors = (tf.errors.InvalidArgumentError, ValueError)
        with pytest.raises(errors, match="`negative` is 9223372036854775808, which does not fit"):
            function(0, convert(2**63))
        with pytest.raises(errors, match="`wide` is -1, which does not fit uint64"):
            function(-1, 0)
    with pytest.raises(TypeError, match="`wide` cannot take this value"):
        split_bits(2**64, 0)
