"""Each kind of operator under each JAX transform: the right result, or a clear error."""

import jax
import jax.numpy as jnp
import kinds_jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from kinds import (
    DEPENDENT_KINDS,
    DIGITS,
    FACTOR,
    HIDDEN_EFFECT_KINDS,
    KINDS,
    SIZE,
    X,
    compute_expected,
    create_model,
    pack_update,
)
from numpy.testing import assert_array_equal

DEVICE_COUNT = jax.device_count()
ROWS = np.stack([X + row for row in range(DEVICE_COUNT)])


class Api:
    ops, reshape, factor, writes_arguments = kinds_jax, staticmethod(jnp.reshape), FACTOR, False

    def call_without_input(self, name, x, *args):
        return getattr(self.ops, name)(*args)


def create_mesh(axis_type=AxisType.Auto):
    return jax.make_mesh((DEVICE_COUNT,), ("d",), axis_types=(axis_type,))


def shard(function, out_specs=None, **options):
    out_specs = P("d") if out_specs is None else out_specs
    return jax.shard_map(
        function, mesh=create_mesh(), in_specs=P("d"), out_specs=out_specs, **options
    )


def map_rows(function):
    return lambda x: jax.vmap(function)(jnp.stack([2 * x, x]))[1]


def run_in_scan(function):
    return lambda x: jax.lax.scan(lambda _, row: ((), function(row)), (), x[None])[1][0]


def run_in_while_loop(function):
    def run_step(carry):
        return carry[0] + 1, function(carry[1])

    return lambda x: jax.lax.while_loop(lambda carry: carry[0] < 1, run_step, (0, x))[1]


def run_without_jit(function):
    return jax.disable_jit()(function)


def export_and_reload(function):
    allowed = [jax.export.DisabledSafetyCheck.custom_call("kiln_kinds")]
    return jax.export.export(jax.jit(function), disabled_checks=allowed)(X).call


TRANSFORMS = {
    "eager": lambda f: f,
    "disable_jit": run_without_jit,
    "jit": jax.jit,
    "jit_donated": lambda f: lambda x: jax.jit(f, donate_argnums=0)(x + 0),
    "vmap": map_rows,
    "jit_nested_vmap": lambda f: jax.jit(map_rows(map_rows(f))),
    "checkpoint": jax.checkpoint,
    "scan": run_in_scan,
    "while_loop": run_in_while_loop,
    "cond": lambda f: lambda x: jax.lax.cond(x[0] > 0, f, jnp.sin, x),
    "export": export_and_reload,
}


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("kind", KINDS)
def test_values(transform, kind):
    x = jnp.asarray(X)
    assert_array_equal(TRANSFORMS[transform](create_model(Api(), kind))(x), compute_expected(kind))
    assert_array_equal(x, X)


def run_sharded(function, axis_type):
    mesh = create_mesh(axis_type)
    with jax.set_mesh(mesh):
        return jax.jit(function)(jax.device_put(X, NamedSharding(mesh, P("d"))))


# Each runs a function on every row of ROWS, with a row on each device.
PARALLEL_TRANSFORMS = {
    "shard_map": lambda f: shard(f)(ROWS.ravel()),
    "jit_shard_map": lambda f: jax.jit(shard(f))(ROWS.ravel()),
    "unchecked_shard_map": lambda f: jax.jit(shard(f, check_vma=False))(ROWS.ravel()),
    "shard_map_of_vmap": lambda f: jax.jit(shard(jax.vmap(f)))(ROWS),
    "pmap": lambda f: jax.pmap(f)(ROWS),
}


@pytest.mark.parametrize("transform", PARALLEL_TRANSFORMS)
@pytest.mark.parametrize("kind", KINDS)
def test_values_on_several_devices(transform, kind):
    result = PARALLEL_TRANSFORMS[transform](create_model(Api(), kind))
    assert_array_equal(np.reshape(result, ROWS.shape), compute_expected(kind, ROWS))


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit])
@pytest.mark.parametrize(
    "kind", [name for name in KINDS if name not in ("strided", "column_major")]
)
def test_a_sharded_input_is_gathered(axis_type, kind):
    result = run_sharded(lambda x: KINDS[kind].call(Api(), x), axis_type)
    assert_array_equal(result, KINDS[kind].reference(X))


@pytest.mark.parametrize("kind", KINDS)
def test_outputs_vary_over_the_axes_of_the_inputs(kind):
    replicated = shard(lambda x: KINDS[kind].call(Api(), x), out_specs=P())
    if KINDS[kind].depends_on_input:
        with pytest.raises(ValueError, match="require replication"):
            jax.eval_shape(replicated, ROWS.ravel())
    else:
        assert jax.eval_shape(replicated, ROWS.ravel()).shape == (SIZE,)


def test_a_traced_scalar_makes_the_output_vary():
    def sum_scaled(x):
        return jax.lax.psum(kinds_jax.functional(X, x[0]), "d")

    assert_array_equal(shard(sum_scaled, out_specs=P())(ROWS.ravel()), ROWS[:, 0].sum() * X)


def test_a_custom_gradient_under_shard_map():
    triple = jax.custom_vjp(lambda x: kinds_jax.functional(x, 3.0))
    triple.defvjp(lambda x: (triple(x), None), lambda _, gradient: (triple(gradient),))
    gradient = jax.jit(jax.grad(lambda x: shard(lambda v: triple(v) * v)(x).sum()))(ROWS.ravel())
    assert_array_equal(gradient, 6 * ROWS.ravel())


DERIVATIVES = {
    "grad": lambda f: jax.grad(lambda x: f(x).sum()),
    "jvp": lambda f: lambda x: jax.jvp(f, (x,), (x,)),
    "linearize": lambda f: lambda x: jax.linearize(f, x)[1](x),
    "jacfwd": jax.jacfwd,
    "jacrev_of_vmap": lambda f: jax.jacrev(map_rows(f)),
    "jacrev_of_checkpoint": lambda f: jax.jacrev(jax.checkpoint(f)),
    "jacrev_of_scan": lambda f: jax.jacrev(run_in_scan(f)),
    "jacrev_of_shard_map": lambda f: lambda x: jax.jacrev(shard(f))(jnp.tile(x, DEVICE_COUNT)),
}


@pytest.mark.parametrize("derivative", DERIVATIVES)
@pytest.mark.parametrize("kind", DEPENDENT_KINDS)
def test_derivatives_are_errors(derivative, kind):
    with pytest.raises(ValueError, match="cannot be differentiated"):
        jax.eval_shape(DERIVATIVES[derivative](create_model(Api(), kind)), X)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("kind", HIDDEN_EFFECT_KINDS)
def test_hidden_effects_are_kept(transform, kind):
    state = jnp.zeros(1) + 0
    address = state.block_until_ready().unsafe_buffer_pointer()

    def append_digits(x):
        for digit in DIGITS:
            arguments = (pack_update(address, digit),)
            getattr(kinds_jax, kind)(
                *((address, digit) if kind == "append_by_address" else arguments)
            )
        return x + 1

    has_result = kind == "append_and_return"
    if transform == "export" and not has_result:
        with pytest.raises(NotImplementedError, match="host_callbacks"):
            export_and_reload(append_digits)
        return
    TRANSFORMS[transform](append_digits)(jnp.asarray(X)).block_until_ready()
    jax.effects_barrier()
    digits = [int(digit) for digit in str(int((state + 0).item()))]
    # XLA orders calls that have results only by their data dependencies.
    assert (sorted(digits) if has_result else digits) == list(DIGITS)


def test_a_numpy_view_is_not_copied_while_the_caller_passes_its_stride():
    view = np.arange(12, dtype=np.float32).reshape(2, 6)[:, :3]
    with pytest.raises(TypeError, match=r"`x` .* must be contiguous"):
        kinds_jax.shapeless(view, 6, 2, 3)


def test_one_array_as_two_written_arguments():
    def swap(x):
        return kinds_jax.swap(x + 1, x + 1)

    x = np.int8([[1, 2]])
    for function in (swap, jax.jit(swap)):
        assert_array_equal(function(x), [x + 1, x + 1])


def test_64_bit_scalars():
    expected = [2**31, 5, 1]
    assert kinds_jax.split_bits(2**63 + 5, -(2**63)).tolist() == expected
    with jax.enable_x64():
        assert jax.jit(kinds_jax.split_bits)(np.uint64(2**63 + 5), -1).tolist() == expected
    with pytest.raises(ValueError, match="`negative` is 9223372036854775808, which does not fit"):
        kinds_jax.split_bits(0, 2**63)
