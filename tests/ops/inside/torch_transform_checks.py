"""Each kind of operator under each PyTorch transform: the right result, or a clear error."""

import io

import kinds_torch
import numpy as np
import pytest
import torch
from kinds import (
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
from shared_checks import DEVICE
from torch._dynamo.backends.common import aot_autograd
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode


def to_struct(data):
    return torch.tensor(list(data), dtype=torch.uint8)


def create_input(**options):
    return torch.tensor(X, device=DEVICE, **options)


class PackageApi:
    ops, reshape, factor = kinds_torch, staticmethod(torch.reshape), to_struct(FACTOR)
    writes_arguments = True

    def call_without_input(self, name, x, *args):
        """Calls an operator that reads no array, on the device of `x`."""
        return getattr(self.ops, name)(*args, device=x.device)


class DispatcherApi(PackageApi):
    ops = torch.ops.kinds

    def call_without_input(self, name, x, *args):
        return getattr(self.ops, name)(torch.empty(0, device=x.device), *args)


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def export(function, strict=False):
    return torch.export.export(Module(function), (create_input(),), strict=strict)


def trace_and_reload(function):
    file = io.BytesIO()
    torch.jit.save(torch.jit.trace(Module(function), create_input(), check_trace=False), file)
    return torch.jit.load(io.BytesIO(file.getvalue()))


def trace_and_prune(function, **options):
    module = make_fx(function, **options)(create_input())
    module.graph.eliminate_dead_code()
    module.recompile()
    return module


def compile_afresh(function, backend="aot_eager", **options):
    torch.compiler.reset()
    return torch.compile(function, backend=backend, **options)


def map_rows(function, vmap=torch.vmap):
    return lambda x: vmap(function)(torch.stack([2 * x, x]))[1]


def count_flops(function):
    def run(x):
        with FlopCounterMode(display=False):
            return function(x)

    return run


def run_in_branch(function):
    return lambda x: torch.cond(x.sum() > 0, function, torch.sin, (x,))


# Each maps a function to an equivalent one. Tracers see an input that needs no gradient.
TRANSFORMS = {
    "eager": lambda f: f,
    "dispatch_mode": count_flops,
    "checkpoint": lambda f: lambda x: checkpoint(f, x, use_reentrant=False),
    "vmap": map_rows,
    "nested_vmap": lambda f: map_rows(map_rows(f)),
    "legacy_vmap": lambda f: map_rows(f, torch._vmap_internals._vmap),
    "functionalize": torch.func.functionalize,
    # The input is a constant to the inner gradient, and not to the outer one.
    "inside_grad": lambda f: lambda x: torch.func.grad(lambda w: (w * f(x)).sum())(x.detach()),
    "jit_trace": trace_and_reload,
    "symbolic_trace": lambda f: torch.fx.symbolic_trace(Module(f)),
    "make_fx": trace_and_prune,
    "make_fx_pre_dispatch": lambda f: trace_and_prune(f, pre_dispatch=True),
    "export": lambda f: export(f).module(),
    "export_strict": lambda f: export(f, strict=True).module(),
    "export_decomposed": lambda f: export(f).run_decompositions().module(),
    "compile": compile_afresh,
    "compile_fullgraph": lambda f: compile_afresh(f, fullgraph=True, dynamic=True),
    "compile_vmap": lambda f: compile_afresh(map_rows(f)),
    "compile_cond": lambda f: compile_afresh(run_in_branch(f), fullgraph=True),
}
# The package's functions choose an operator, so `torch.ops` differs only where they do not trace.
CASES = [(PackageApi, name) for name in TRANSFORMS] + [
    (DispatcherApi, name) for name in ("eager", "vmap", "functionalize", "jit_trace", "make_fx")
]

# PyTorch's errors for an operator that writes an argument.
MUTATION_ERRORS = {
    **dict.fromkeys(
        ["vmap", "nested_vmap", "legacy_vmap", "compile_vmap"], "Batching rule not implemented"
    ),
    "functionalize": "We only support functionalizing operators whose",
}
# These take seconds and see only the schema, so they run on one kind for each form of schema.
SLOW = {"export_strict", "export_decomposed", "compile_vmap", "compile_cond", "dual_of_compile"}
SCHEMA_KINDS = {"optional_absent", "in_place_with_output", "two_outputs", "no_input"}


def list_kinds(transform):
    return [kind for kind in KINDS if transform not in SLOW or kind in SCHEMA_KINDS]


@pytest.mark.parametrize(
    ("api", "transform", "kind"),
    [(api, transform, kind) for api, transform in CASES for kind in list_kinds(transform)],
)
def test_values_and_gradients(api, transform, kind):
    model = create_model(api(), kind)
    if KINDS[kind].mutates and transform in MUTATION_ERRORS:
        with pytest.raises(RuntimeError, match=MUTATION_ERRORS[transform]):
            TRANSFORMS[transform](model)(create_input())
        return
    transformed = TRANSFORMS[transform](model)
    np.testing.assert_array_equal(
        transformed(2 * create_input()).cpu(), compute_expected(kind, 2 * X)
    )
    x = create_input(requires_grad=True)
    if KINDS[kind].depends_on_input:
        with pytest.raises(RuntimeError, match=r"kinds\.\w+ has no gradient"):
            transformed(x).sum().backward()
    else:
        transformed(x).sum().backward()
        assert x.grad.tolist() == [1] * SIZE


def compute_tangent(function, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(x, x))).tangent


DERIVATIVES = {
    "grad": lambda f, x: torch.func.grad(lambda x: f(x).sum())(x),
    "vjp": lambda f, x: torch.func.vjp(f, x)[1](x),
    "jvp": lambda f, x: torch.func.jvp(f, (x,), (x,)),
    "jacrev": lambda f, x: torch.func.jacrev(f)(x),
    "jacfwd": lambda f, x: torch.func.jacfwd(f)(x),
    "hessian": lambda f, x: torch.func.hessian(f)(x),
    "linearize": lambda f, x: torch.func.linearize(f, x)[1](x),
    "grad_of_vmap": lambda f, x: torch.func.grad(lambda x: map_rows(f)(x).sum())(x),
    "vmap_of_grad": lambda f, x: map_rows(torch.func.grad(lambda x: f(x).sum()))(x),
    "jvp_of_vmap": lambda f, x: torch.func.jvp(map_rows(f), (x,), (x,)),
    "jacobian": lambda f, x: torch.autograd.functional.jacobian(f, x, vectorize=True),
    "dual": compute_tangent,
    "dual_no_grad": lambda f, x: compute_tangent(torch.no_grad()(f), x),
    "dual_of_vmap": lambda f, x: compute_tangent(map_rows(f), x),
    "dual_of_trace": lambda f, x: compute_tangent(trace_and_prune(f), x),
    "dual_of_compile": lambda f, x: compute_tangent(compile_afresh(f), x),
}


@pytest.mark.parametrize(
    ("derivative", "kind"),
    [(name, kind) for name in DERIVATIVES for kind in list_kinds(name) if kind != "no_input"],
)
def test_derivatives_are_errors(derivative, kind):
    batches_mutation = KINDS[kind].mutates and derivative.endswith("of_vmap")
    message = "Batching rule not implemented" if batches_mutation else "has no gradient"
    with pytest.raises(RuntimeError, match=message):
        DERIVATIVES[derivative](create_model(PackageApi(), kind), create_input())


@pytest.mark.parametrize("derivative", ["grad", "jvp", "jacrev", "dual"])
def test_a_scalar_s_derivative_is_an_error(derivative):
    def scale(x):
        return x + kinds_torch.functional(create_input(), x[0])

    def scale_into(x):
        kinds_torch.out_argument(create_input(), out := torch.empty(SIZE, device=DEVICE), x[0])
        return x + out

    for function in (scale, scale_into):
        with pytest.raises(NotImplementedError, match="`alpha` is a scalar and has no gradient"):
            DERIVATIVES[derivative](function, create_input())


def test_inductor_runs_every_kind():
    models = [create_model(PackageApi(), kind) for kind in KINDS]
    compiled = compile_afresh(lambda x: [f(x) for f in models], "inductor", fullgraph=True)
    for kind, result in zip(KINDS, compiled(create_input()), strict=True):
        np.testing.assert_array_equal(result.cpu(), compute_expected(kind), kind)


def test_compiled_graphs_skip_the_autograd_kernel():
    graphs = []

    def save_graph(module, inputs):
        graphs.append(module.code)
        return module

    model = create_model(PackageApi(), "functional")
    compile_afresh(model, aot_autograd(fw_compiler=save_graph))(create_input())
    assert "torch.ops.kinds_forward.functional" in graphs[0]


# These transforms would record the call in a graph that cannot order it.
UNTRACEABLE = {"jit_trace", "compile_fullgraph", "compile_cond"} | {
    name for name in TRANSFORMS if name.startswith("export")
}


@pytest.mark.parametrize(
    ("api", "transform"), [*CASES, (DispatcherApi, "compile"), (DispatcherApi, "export")]
)
@pytest.mark.parametrize("kind", HIDDEN_EFFECT_KINDS)
def test_hidden_effects_are_kept_in_order(api, transform, kind):
    state, adapter = torch.zeros(1, device=DEVICE), api()
    calls = {
        digit: (state.data_ptr(), float(digit))
        if kind == "append_by_address"
        else (to_struct(pack_update(state.data_ptr(), digit)),)
        for digit in DIGITS
    }

    def append_digits(x):
        for digit in DIGITS:
            adapter.call_without_input(kind, x, *calls[digit])
        return x + 1

    if transform in UNTRACEABLE:
        reason = "it has no output" if kind == "append_by_address" else "`update` is a struct"
        with pytest.raises(RuntimeError, match=f"cannot be traced into a graph: {reason}"):
            TRANSFORMS[transform](append_digits)(create_input())
        return
    transformed = TRANSFORMS[transform](append_digits)
    state.zero_()
    transformed(create_input())
    assert state.item() == 1123


def test_torchscript_rejects_hidden_effects():
    def append(update):
        torch.ops.kinds.append_by_struct(update, update)

    with pytest.raises(RuntimeError, match="cannot be scripted, since `update` is a struct"):
        torch.jit.script(append)


def test_a_compiled_function_orders_hidden_effects_with_its_own():
    state = torch.ones(1, device=DEVICE)
    update = to_struct(pack_update(state.data_ptr(), 7))

    def step(state):
        state.add_(1)
        kinds_torch.append_by_struct(update, device=DEVICE)
        return state + 100

    assert compile_afresh(step)(state).item() == 127


def test_a_custom_op_can_declare_hidden_effects():
    @torch.library.custom_op("user::append", mutates_args=["state"])
    def append(state: torch.Tensor, digit: float) -> None:
        update = to_struct(pack_update(state.data_ptr(), digit))
        kinds_torch.append_by_struct(update, device=state.device)

    def step(x):
        append(state := x + 1, 7.0)
        return state

    assert compile_afresh(step, fullgraph=True)(torch.ones(1, device=DEVICE)).item() == 27


def test_an_input_is_not_copied_while_the_caller_passes_its_stride():
    view = torch.arange(12.0, device=DEVICE).reshape(2, 6)[:, :3]
    for transform in ("eager", "compile", "functionalize"):
        with pytest.raises(RuntimeError, match=r"`x` .* must be contiguous"):
            TRANSFORMS[transform](lambda x: kinds_torch.shapeless(x, x.stride(0), 2, 3))(view)
        with pytest.raises(RuntimeError, match=r"`x` .* `stride` is 6 and may be its stride"):
            TRANSFORMS[transform](lambda x: kinds_torch.undeclared_stride(x, x.stride(0)))(view)
    with pytest.raises(RuntimeError, match="`x` is a negated view"):
        kinds_torch.shapeless(torch._neg_view(view), 6, 2, 3)
    assert_close(kinds_torch.shapeless(view.contiguous(), 3, 2, 3), view)
    assert_close(kinds_torch.undeclared_stride(view, 3), view)


def test_overlapping_arguments():
    values = torch.arange(8.0, device=DEVICE)
    kinds_torch.in_place(values[:6], values[2:])
    assert values.tolist() == [7] * 6 + [6, 7]
    matrix = torch.arange(8, dtype=torch.int8, device=DEVICE).reshape(2, 4)
    kinds_torch.swap(matrix[:, :2], matrix[:, 2:])
    assert matrix.tolist() == [[2, 3, 0, 1], [6, 7, 4, 5]]
    with pytest.raises(RuntimeError, match="`b` is written, but shares memory with `a`"):
        kinds_torch.swap(matrix[:, :2], matrix[:, 1:3])


@pytest.mark.parametrize("transform", ["eager", "dispatch_mode", "make_fx", "compile", "jit_trace"])
def test_a_write_to_a_saved_tensor_is_detected(transform):
    def write(x):
        kinds_torch.in_place(x, torch.ones_like(x))
        return x + 1

    transformed = TRANSFORMS[transform](write)
    weight, x = create_input(requires_grad=True), create_input()
    loss = (weight * x).sum()
    transformed(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_negated_view_that_is_written():
    x = create_input()
    kinds_torch.in_place(total := torch._neg_view(create_input()), x)
    assert_close(total, x.flip(0) - x)
    with pytest.raises(RuntimeError, match="`state` is a negated view"):
        kinds_torch.in_place_with_output(total, x)


def test_64_bit_scalars():
    result = kinds_torch.split_bits(2**63 - 1, -(2**63), device=DEVICE)
    assert result.tolist() == [2**31 - 1, 2**32 - 1, 1]
    with pytest.raises(RuntimeError, match="`wide` is -1, which does not fit uint64"):
        kinds_torch.split_bits(-1, 0, device=DEVICE)
    with pytest.raises(RuntimeError, match="'wide'"):
        kinds_torch.split_bits(2**63, 0, device=DEVICE)


# It comes last, since a registration cannot be undone for the other tests.
def test_register_autograd():
    torch.library.register_autograd("kinds::zeroed", lambda context, gradient: gradient.flip(0))
    weights = create_input()
    for transform in (
        "eager",
        "vmap",
        "functionalize",
        "jit_trace",
        "make_fx",
        "export",
        "compile",
    ):
        x = create_input(requires_grad=True)
        (TRANSFORMS[transform](kinds_torch.zeroed)(x) * weights).sum().backward()
        assert_close(x.grad, weights.flip(0), msg=transform)
    # PyTorch's kernel for a registered formula would drop the tangent.
    with pytest.raises(NotImplementedError, match="has no gradient"):
        compute_tangent(kinds_torch.zeroed, create_input())
