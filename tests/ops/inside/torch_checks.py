import contextlib

import numpy as np
import pytest
import torch
import zoo_torch as zoo
from shared_checks import DEVICE, SharedChecks, numbers, random_views
from torch.autograd import forward_ad
from torch.testing import assert_close


@pytest.fixture(autouse=True)
def set_default_device():
    """A default device is a function mode, which would keep CPU calls off the fast path."""
    with contextlib.nullcontext() if DEVICE == "cpu" else torch.device(DEVICE):
        yield


def tensor(*shape):
    return torch.tensor(numbers(*shape))


class TestShared(SharedChecks):
    zoo, int32, errors = zoo, torch.int32, RuntimeError
    array = staticmethod(torch.tensor)

    def numpy(self, result):
        return result.cpu().numpy()

    def bytes(self, data):
        return torch.tensor(list(data), dtype=torch.uint8, device="cpu")


def test_a_view_with_its_own_stride_is_not_copied():
    view = tensor(6, 10)[::2, 1:4]
    sums, stride = zoo.row_sums(view)
    assert_close(sums, view.sum(1))
    assert stride == 20


def test_other_layouts_are_copied():
    base = tensor(6, 10)
    misaligned = tensor(13)[1:].view(3, 4)
    for view in (base.t(), base[:, ::2], base[1:, 1:4], base[:1].expand(4, 10), misaligned):
        assert_close(zoo.row_sums(view)[0], view.sum(1))
        result = zoo.twice(view)
        assert_close(result, 2 * view)
        assert result.is_contiguous()
    assert_close(zoo.add_bias(base[:, 0], base[0, :1].expand(6)), base[:, 0])
    assert_close(zoo.twice(torch._neg_view(base)), -2 * base)


def test_any_layouts_give_the_same_result():
    bases = [tensor(400) + start for start in range(3)]
    for seed in range(300):
        x, y, z = (
            base.as_strided(*view) for base, view in zip(bases, random_views(seed, 3), strict=True)
        )
        assert zoo.blend(x, y, z).tolist() == (x - y * z).tolist(), seed


def test_an_optional_array_in_place():
    calls = torch.tensor(0, dtype=torch.int32)
    assert zoo.count_calls(tensor(2, 3).t() + 7) == zoo.count_calls(tensor(1) + 7, calls) == 7
    assert calls == 1


def test_in_place():
    total = torch.zeros(3, 6)
    version = total._version
    assert zoo.accumulate(total[:, 1:5], tensor(4)) is None
    assert total.tolist() == [[0, 0, 1, 2, 3, 0]] * 3
    assert total._version > version
    version = total._version
    with torch.inference_mode():
        zoo.accumulate(total, torch.zeros(6))
    assert total._version > version
    with pytest.raises(RuntimeError, match=r"`total` has strides \(1, 6\).*in place"):
        zoo.accumulate(total.t(), tensor(3))
    with pytest.raises(RuntimeError, match="`total` is written, but its elements overlap"):
        zoo.accumulate(total[:1].expand(2, 6), tensor(6))


def test_a_size_past_i32():
    huge = torch.ones(1).expand(2**31)
    with pytest.raises(RuntimeError, match=r"`x` .* does not fit `n`, which is int32"):
        zoo.scale_add(huge, huge, 1.0)


def test_gradients_are_errors():
    x = tensor(4).requires_grad_()
    for op in (zoo.add_bias, torch.ops.zoo.add_bias):
        result = op(tensor(4), x)
        assert_close(result, 2 * x)
        with pytest.raises(NotImplementedError, match=r"zoo\.add_bias has no gradient"):
            (result + x).sum().backward()
        with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="no gradient"):
            op(forward_ad.make_dual(tensor(4), tensor(4)))
        with pytest.raises(NotImplementedError, match="no gradient"):
            torch.func.jvp(op, (tensor(4),), (tensor(4),))
        with pytest.raises(NotImplementedError, match="no gradient"):
            torch.func.grad(lambda x, op=op: op(x).sum())(tensor(4))
    with pytest.raises(NotImplementedError, match="no gradient"):
        zoo.accumulate(torch.zeros(2, 4), x)
    with torch.no_grad():
        assert not zoo.add_bias(x).requires_grad


def test_a_user_can_give_the_gradient():
    class Twice(torch.autograd.Function):
        forward = staticmethod(lambda context, x: zoo.twice(x))
        backward = staticmethod(lambda context, gradient: zoo.twice(gradient))

    x = tensor(2, 3).requires_grad_()
    Twice.apply(x).sum().backward()
    assert_close(x.grad, torch.full_like(x, 2))


def test_calls_keep_no_tensor_alive():
    x = tensor(4)
    users = x._use_count()
    zoo.add_bias(x, x)
    with pytest.raises(RuntimeError):
        zoo.add_bias(tensor(3), x)
    assert x._use_count() == users


def test_opcheck():
    ops = torch.ops.zoo
    for op, arguments in [
        (ops.scale_add, (tensor(5), tensor(5), 2.0)),
        (ops.twice, (tensor(4, 6)[:, :3],)),
        (ops.accumulate, (tensor(2, 3), tensor(3))),
        (ops.add_bias, (tensor(3),)),
        (ops.count_calls, (tensor(3), tensor().int())),
        (ops.histogram, (tensor(7).int(), 3)),
        (ops.column_scan, (tensor(3, 5),)),
        (ops.iota, (torch.empty(0), 4, torch.int32)),
        (ops.max, (tensor(5), True, 0.5, 2)),
    ]:
        torch.library.opcheck(op.default, arguments)


def test_compile_with_sizes_that_change():
    def model(x, total):
        zoo.accumulate(total, zoo.row_sums(zoo.twice(x))[0])
        even, odd = zoo.max(zoo.add_bias(zoo.row_sums(total)[0]), False, 1.0, 1)
        return even, odd, zoo.column_scan(x), zoo.iota(x.shape[0], torch.float32, device=x.device)

    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    for rows, cols, others in [(3, 4, 9), (6, 7, 10)]:
        x, ours, theirs = tensor(rows, cols), torch.ones(others, rows), torch.ones(others, rows)
        assert_close(compiled(x, ours), model(x, theirs))
        assert_close(ours, theirs)
        torch.compiler.set_stance("fail_on_recompile")
    torch.compiler.set_stance("default")


def test_export():
    class Model(torch.nn.Module):
        def forward(self, x):
            return zoo.twice(x)

    sizes = {"x": [torch.export.Dim.DYNAMIC] * 2}
    program = torch.export.export(Model(), (tensor(2, 3),), dynamic_shapes=sizes)
    assert_close(program.module()(tensor(4, 5)), 2 * tensor(4, 5))


def test_a_compiled_model_runs_until_its_gradient_is_asked_for():
    weight = tensor(4).requires_grad_()
    result = torch.compile(zoo.add_bias, fullgraph=True, backend="aot_eager")(tensor(4), weight)
    np.testing.assert_array_equal(result.detach().cpu(), 2 * numbers(4))
    with pytest.raises(NotImplementedError, match="no gradient"):
        result.sum().backward()
