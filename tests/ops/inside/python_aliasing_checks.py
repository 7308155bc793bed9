"""The Python module with arguments that share memory, and with PyTorch's autograd."""

import kinds_python as kinds
import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal
from shared_checks import numbers
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.flop_counter import FlopCounterMode


@pytest.mark.parametrize("offset", [0, 1, 5])
def test_an_input_is_read_as_it_was_before_the_call(offset):
    original = numbers(12)[offset:][:6]
    values = numbers(12)
    kinds.zeroed(values[:6], values[offset:][:6])
    assert_array_equal(values[:6], original[::-1])
    values = numbers(12)
    kinds.in_place(values[:6], values[offset:][:6])
    assert_array_equal(values[:6], numbers(6) + original[::-1])


def test_a_broadcast_input_that_is_part_of_the_output():
    matrix = numbers(3, 4)
    kinds.strided(np.broadcast_to(matrix[1, ::-1], (3, 4)), matrix)
    assert matrix.tolist() == [[7, 6, 5, 4]] * 3


def test_written_arrays_are_rejected_exactly_when_they_share_an_element():
    random, outcomes = np.random.default_rng(0), set()
    for _ in range(3000):
        memory, shape = np.arange(127, dtype=np.int8), random.integers(1, 5, 2)
        a, b = (
            as_strided(memory[random.integers(12) :], shape, random.integers(1, 13, 2))
            for _ in range(2)
        )
        if any(len(np.unique(view)) < view.size for view in (a, b)):
            continue
        expected, shared = (b.copy(), a.copy()), np.shares_memory(a, b)
        try:
            kinds.swap(a, b)
        except ValueError as error:
            assert ("`b` is written, but shares memory with `a`" in str(error)) == shared
        else:
            assert not shared
            assert_array_equal((a, b), expected)
            outcomes.add("interleaved" if np.may_share_memory(a, b) else "disjoint")
    assert outcomes == {"interleaved", "disjoint"}


def test_large_interleaved_views():
    matrix = np.zeros((2**21, 2), np.int8)
    matrix[:, 0] = 1
    kinds.swap(matrix[:, :1], matrix[:, 1:])
    assert matrix.sum(0).tolist() == [0, 2**21]


def test_an_input_is_not_copied_while_the_caller_passes_its_stride():
    view, out = numbers(2, 6)[:, :3], numbers(2, 3)
    with pytest.raises(ValueError, match=r"`x` .* must be contiguous"):
        kinds.shapeless(view, out, 6)
    with pytest.raises(ValueError, match=r"`x` .* `stride` is 6 and may be its stride"):
        kinds.undeclared_stride(view, out, 6)


def test_only_written_tensors_get_a_new_version():
    weight, total, x = torch.ones(3, requires_grad=True), torch.ones(4), torch.ones(3)
    loss = (weight * total[1:]).sum()
    kinds.in_place(total[:3], x)
    assert x._version == 0
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        kinds.in_place(total := torch.ones(3), x)
    assert total.tolist() == [2, 2, 2]


def test_a_tensor_that_requires_a_gradient():
    weight, plain = torch.nn.Parameter(torch.ones(3)), torch.ones(3)
    for name, arguments in {
        "x": (weight, plain, 2),
        "out": (plain, weight, 2),
        "alpha": (numbers(3), numbers(3), weight[0]),
    }.items():
        with pytest.raises(RuntimeError, match=f"`{name}` requires a gradient"):
            kinds.functional(*arguments)
    with torch.no_grad():
        kinds.functional(plain, weight, 2)
    assert weight.tolist() == [2, 2, 2]
    assert weight._version == 1


def triple(x):
    kinds.functional(x, out := torch.empty_like(x), 3)
    return x + out


def test_a_user_can_give_the_gradient():
    class Quadruple(torch.autograd.Function):
        forward = backward = staticmethod(lambda context, x: triple(x.contiguous()))

    x = torch.ones(3, requires_grad=True)
    Quadruple.apply(x).sum().backward()
    assert x.grad.tolist() == [4, 4, 4]


def compute_tangent(x):
    with forward_ad.dual_level():
        return triple(forward_ad.make_dual(x, x))


@pytest.mark.parametrize(
    ("transformed", "message"),
    [
        (compute_tangent, "`x` requires a gradient"),
        (torch.func.jacrev(triple), "`x` requires a gradient"),
        (torch.func.jacfwd(triple), "`x`"),
        (lambda x: torch.vmap(triple)(x[None]), "`x`"),
        (torch.func.functionalize(triple), "`x`"),
        (lambda x: torch.jit.trace(triple, x), "PyTorch is tracing `x`"),
        (make_fx(triple), "PyTorch is tracing `x`"),
    ],
)
def test_pytorch_transforms_are_errors(transformed, message):
    with pytest.raises((RuntimeError, TypeError, ValueError), match=message):
        transformed(torch.ones(3))


def test_pytorch_transforms_that_run_the_call():
    assert torch.compile(triple, backend="aot_eager")(torch.ones(3)).tolist() == [4, 4, 4]
    with FlopCounterMode(display=False):
        assert triple(torch.ones(3)).tolist() == [4, 4, 4]
