import jax
import jax.numpy as jnp
import numpy as np
import pytest
import zoo_jax as zoo
from numpy.testing import assert_array_equal
from shared_checks import DEVICE, SharedChecks, numbers


class TestShared(SharedChecks):
    zoo, int32, errors = zoo, jnp.int32, (TypeError, ValueError, jax.errors.JaxRuntimeError)
    array, numpy = staticmethod(jnp.asarray), staticmethod(np.asarray)


def test_the_device_is_the_one_meant():
    assert jax.default_backend() == {"cpu": "cpu", "cuda": "gpu"}[DEVICE]


def test_in_place_returns_a_new_value():
    total = jnp.ones((2, 3))
    assert_array_equal(zoo.accumulate(total, numbers(3)), 1 + numbers(3) + np.zeros((2, 3)))
    assert_array_equal(total, np.ones((2, 3)))
    assert zoo.count_calls(np.float32([7])) == (None, 7)
    assert zoo.count_calls(np.float32([7]), np.int32(1)) == (2, 7)


def test_jit():
    @jax.jit
    def model(x):
        sums, _ = zoo.row_sums(zoo.column_scan(zoo.twice(x[1:, 1:])))
        return zoo.accumulate(x[1:, 1:].T, sums)

    part = numbers(4, 6)[1:, 1:]
    assert_array_equal(model(numbers(4, 6)), part.T + (2 * part).cumsum(0).sum(1))


def test_scalars_may_be_traced_unless_they_size_an_output():
    assert_array_equal(jax.jit(zoo.scale_add)(numbers(3), numbers(3), 2.0), 3 * numbers(3))
    assert_array_equal(jax.jit(zoo.max)(numbers(3), True, 0.5, 2)[0], [0.5, -3.5])
    with pytest.raises(TypeError, match=r"\(bins\) of `counts` depends on a traced value"):
        jax.jit(zoo.histogram)(np.int32([1]), 2)


def test_a_traced_integer_keeps_all_its_digits():
    one, large = np.int32([1]), 2**24 + 1
    assert jax.jit(zoo.scale_add)(one, one - 1, large) == large
    assert_array_equal(jax.jit(zoo.scale_add)(numbers(3), numbers(3), -3), -2 * numbers(3))


def test_vmap():
    x, y = numbers(3, 5), numbers(5)
    batched = jax.vmap(zoo.scale_add, (0, None, 0))
    assert_array_equal(batched(x, y, numbers(3)), numbers(3, 1) * x + y)
    assert_array_equal(jax.jit(jax.vmap(zoo.twice, 2, 2))(numbers(2, 3, 5)), 2 * numbers(2, 3, 5))
    assert_array_equal(jax.vmap(zoo.accumulate)(np.zeros((3, 1, 5), np.float32), x), x[:, None])


def test_errors_come_while_tracing():
    huge = jax.ShapeDtypeStruct((2**31,), np.float32)
    with pytest.raises(ValueError, match=r"`x` .* does not fit `n`, which is int32"):
        jax.eval_shape(zoo.add_bias, huge)
    with pytest.raises(TypeError, match="`x` is float16"):
        jax.eval_shape(zoo.add_bias, np.float16([1]))
    with pytest.raises(TypeError, match="`bins` cannot take this value"):
        zoo.histogram(np.int32([1]), 2.5)


def test_gradients_are_errors():
    with pytest.raises(ValueError, match="cannot be differentiated"):
        jax.grad(lambda x: zoo.add_bias(x).sum())(numbers(3))
    with pytest.raises(ValueError, match="cannot be differentiated"):
        jax.grad(lambda alpha: zoo.scale_add(numbers(3), numbers(3), alpha).sum())(2.0)
