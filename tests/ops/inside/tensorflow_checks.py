import numpy as np
import pytest
import tensorflow as tf
import zoo_tensorflow as zoo
from numpy.testing import assert_array_equal
from shared_checks import SharedChecks, numbers


class TestShared(SharedChecks):
    zoo, int32, errors = zoo, tf.int32, (tf.errors.InvalidArgumentError, TypeError)
    array, numpy = staticmethod(tf.constant), staticmethod(np.asarray)


def test_in_place_returns_a_new_value():
    for total in (tf.ones((2, 3)), tf.Variable(tf.ones((2, 3)))):
        assert_array_equal(zoo.accumulate(total, numbers(3)), 1 + numbers(3) + np.zeros((2, 3)))
        assert_array_equal(total, np.ones((2, 3)))
    assert zoo.count_calls(np.float32([7])) == (None, 7)
    assert zoo.count_calls(np.float32([7]), np.int32(1)) == (2, 7)


def shapes(function, *arguments):
    results = tf.function(function).get_concrete_function(*arguments).structured_outputs
    return [result.shape.as_list() for result in tf.nest.flatten(results)]


def test_shape_inference():
    spec = tf.TensorSpec
    assert shapes(zoo.max, spec([5]), True, 0.5, 1) == [[3], [2]]
    assert shapes(zoo.max, spec([None]), True, 0.5, 1) == [[None], [None]]
    assert shapes(zoo.scale_add, spec([None]), spec([4]), spec([])) == [[4]]
    assert shapes(zoo.column_scan, spec([None, 3])) == [[None, 3]]
    assert shapes(zoo.twice, spec(None)) == [[None, None]]
    assert shapes(zoo.histogram, spec([9], tf.int32), 3) == [[3]]
    assert shapes(zoo.histogram, spec([9], tf.int32), spec([], tf.int32)) == [[None]]
    with pytest.raises(ValueError, match="`bias` has shape"):
        shapes(zoo.add_bias, spec([4]), spec([5]))
    with pytest.raises(ValueError, match=r"`x` .* does not fit `n`, which is int32"):
        shapes(zoo.add_bias, spec([2**31]))


def test_a_function_and_its_saved_model(tmp_path):
    class Model(tf.Module):
        @tf.function(input_signature=[tf.TensorSpec([None, None]), tf.TensorSpec([])])
        def __call__(self, x, alpha):
            sums, _ = zoo.row_sums(zoo.column_scan(zoo.twice(x[1:, 1:])))
            sums = zoo.scale_add(zoo.add_bias(sums), zoo.add_bias(sums, sums), alpha)
            return zoo.accumulate(tf.transpose(x[1:, 1:]), sums)

    part = numbers(4, 6)[1:, 1:]
    expected = part.T + 5 * (2 * part).cumsum(0).sum(1)
    assert_array_equal(Model()(numbers(4, 6), 3.0), expected)
    tf.saved_model.save(Model(), str(tmp_path))
    assert_array_equal(tf.saved_model.load(str(tmp_path))(numbers(4, 6), 3.0), expected)


def test_gradients_are_errors():
    x = tf.Variable(numbers(3))
    for op in (zoo.add_bias, tf.function(zoo.add_bias)):
        with pytest.raises(LookupError, match="ZooAddBias"):
            with tf.GradientTape() as tape:
                result = op(x) + x
            tape.gradient(result, x)
