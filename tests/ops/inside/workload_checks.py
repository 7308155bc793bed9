"""The benchmark workload, and what only a GPU has, through PyTorch, JAX and the Python module."""

import threading

import gpu_only_jax
import gpu_only_python
import gpu_only_torch
import jax
import jax.numpy as jnp
import layers_jax
import layers_python
import layers_torch
import numpy as np
import pointwise_jax
import pointwise_python
import pointwise_torch
import pytest
import reference
import torch
from torch.testing import assert_close

# Each kernel's input shapes, scalars and output shape.
CALLS = {
    "scale_add": ([[1003], [1003]], [-0.125], [1003]),
    "softmax": ([[5, 200]], [], [5, 200]),
    "rms_norm": ([[5, 1500], [1500]], [1e-5], [5, 1500]),
    "matmul": ([[70, 32], [32, 48]], [], [70, 48]),
    "attention": ([[2, 100, 64]] * 3, [0.125, True], [2, 100, 64]),
    "gelu": ([[1003]], [], [1003]),
    "swiglu": ([[1003], [1003]], [], [1003]),
}
each_kernel = pytest.mark.parametrize("name", CALLS)


def find(name, layers, pointwise):
    return getattr(layers, name, None) or getattr(pointwise, name)


def inputs(name, dtype=torch.float16, sliced=False):
    torch.manual_seed(0)
    made = [
        torch.randn([n + sliced for n in shape], device="cuda", dtype=dtype)
        for shape in CALLS[name][0]
    ]
    return [x[(slice(int(sliced), None),) * x.dim()] for x in made]


def verify(name, arrays, result):
    _, scalars, shape = CALLS[name]
    expected = np.empty(shape)
    getattr(reference, name)(*(x.double().cpu().numpy() for x in arrays), expected, *scalars)
    tolerance = 0.05 if arrays[0].dtype == torch.bfloat16 else 0.01
    np.testing.assert_allclose(result.double().cpu(), expected, rtol=tolerance, atol=tolerance)


def late_copies(arrays):
    """Copies that only work queued on the current stream can rely on."""
    copies = [torch.zeros_like(x) for x in arrays]
    torch.cuda.synchronize()
    torch.cuda._sleep(20_000_000)
    return [copy.copy_(x) for copy, x in zip(copies, arrays, strict=True)]


@each_kernel
def test_torch(name):
    op, scalars = find(name, layers_torch, pointwise_torch), CALLS[name][1]
    for arrays in (inputs(name), inputs(name, torch.bfloat16), inputs(name, sliced=True)):
        verify(name, arrays, op(*arrays, *scalars))
    with torch.cuda.stream(torch.cuda.Stream()):
        verify(name, arrays, op(*late_copies(arrays), *scalars))


@each_kernel
def test_jax(name):
    op, scalars = find(name, layers_jax, pointwise_jax), CALLS[name][1]
    arrays = inputs(name)
    padded = [jnp.pad(x.cpu().numpy(), (1, 0)) for x in arrays]
    sliced = jax.jit(lambda *xs: op(*(x[(slice(1, None),) * x.ndim] for x in xs), *scalars))
    for result in (sliced(*padded), op(*(x.cpu().numpy() for x in arrays), *scalars)):
        verify(name, arrays, torch.tensor(np.asarray(result)))


@each_kernel
def test_python(name):
    op, (_, scalars, shape) = find(name, layers_python, pointwise_python), CALLS[name]
    arrays, side = inputs(name, torch.bfloat16), torch.cuda.Stream()
    for options in ({}, {"stream": side.cuda_stream}):
        with torch.cuda.stream(side):
            out = arrays[0].new_zeros(shape)
            op(*late_copies(arrays), out, *scalars, **options)
            verify(name, arrays, out)


def test_python_waits_for_the_producer_of_an_array_on_another_stream():
    x, out, ours = torch.ones(4, device="cuda"), torch.zeros(4, device="cuda"), torch.cuda.Stream()
    with torch.cuda.stream(torch.cuda.Stream()):
        (late,) = late_copies([x])
        layers_python.scale_add(late, late, out, 2, stream=ours.cuda_stream)
    ours.synchronize()
    assert out.tolist() == [3] * 4


def test_python_reads_strides_and_takes_jax_arrays():
    x, out = torch.randn(2, 5, 208, device="cuda")[..., :200]
    layers_python.softmax(x, out)
    assert_close(out, x.softmax(1))
    with pytest.raises(ValueError, match="`x` has strides"):
        layers_python.softmax(x.contiguous(), out)
    out = torch.empty(4, device="cuda")
    layers_python.scale_add(jnp.ones(4), jnp.ones(4), out, 2)
    assert out.tolist() == [3] * 4


def test_cuda_graphs_with_copies_and_scratch():
    x = torch.zeros(64, 65, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = gpu_only_torch.tma_copy(layers_torch.softmax(x[:, 1:]))
    for _ in range(3):
        x.normal_()
        graph.replay()
        assert_close(result, x[:, 1:].softmax(1))


def test_compile():
    def model(x, weight):
        return layers_torch.softmax(layers_torch.rms_norm(x[:, 1:] + 1, weight, 1e-5))

    compiled = torch.compile(model, fullgraph=True, mode="reduce-overhead")
    for _ in range(3):
        x, weight = torch.randn(4, 101, device="cuda"), torch.randn(100, device="cuda")
        assert_close(compiled(x, weight), model(x, weight))


def test_scratch_and_host_arrays():
    x, keys, values = (
        np.random.rand(40, 48).astype("f4"),
        np.int32([3, 0]),
        np.float32([5, 6, 7, 8]),
    )
    np.testing.assert_array_equal(gpu_only_jax.tma_copy(x), x)
    assert gpu_only_jax.look_up(keys, values).tolist() == [8, 5]
    assert gpu_only_torch.look_up(torch.tensor(keys).cuda(), torch.tensor(values)).tolist() == [
        8,
        5,
    ]


def look_up_with_python(keys, values):
    gpu_only_python.look_up(keys, out := torch.empty(len(keys), device="cuda"), values)
    return out


@pytest.mark.parametrize("look_up", [gpu_only_torch.look_up, look_up_with_python])
def test_a_pinned_symbol_array_can_be_freed_or_changed_after_the_call(look_up):
    keys = torch.zeros(1, dtype=torch.int32, device="cuda")
    reused = torch.zeros(4).pin_memory()
    # The first round grows the allocators, which may synchronize.
    for _ in range(2):
        torch.cuda.synchronize()
        torch.cuda._sleep(500_000_000)
        results = [look_up(keys, torch.full((4,), float(i)).pin_memory()) for i in range(4)]
        results += [look_up(keys, reused.fill_(i)) for i in range(4, 8)]
    assert torch.cat(results).tolist() == list(range(8))


def test_a_cuda_graph_reads_a_symbol_array_at_each_replay():
    keys, values = torch.zeros(1, dtype=torch.int32, device="cuda"), torch.zeros(8).pin_memory()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = gpu_only_torch.look_up(keys, values[:4])
        with pytest.raises(RuntimeError, match="`values` must be contiguous"):
            gpu_only_torch.look_up(keys, values[::2])
    for value in (3, 5):
        values.fill_(value)
        graph.replay()
        assert result.item() == value


def test_python_cannot_copy_an_input_that_overlaps_an_output():
    x = torch.ones(8, device="cuda")
    layers_python.scale_add(x, x, x, 2)
    assert x.tolist() == [3] * 8
    with pytest.raises(ValueError, match="`out` is written, but shares memory with `x`"):
        layers_python.scale_add(x[:4], x[:4], x[1:5], 2)


def test_a_new_thread():
    x, results = torch.ones(4, device="cuda"), []
    thread = threading.Thread(target=lambda: results.append(layers_torch.scale_add(x, x, 2.0)))
    thread.start()
    thread.join()
    assert results[0].tolist() == [3] * 4


def test_wrong_devices():
    x = torch.ones(4, device="cuda")
    with pytest.raises(RuntimeError, match="`y` is on cpu, but must be on cuda"):
        layers_torch.scale_add(x, x.cpu(), 1.0)
    with pytest.raises(RuntimeError, match="`values` is on cuda:0, but must be on cpu"):
        gpu_only_torch.look_up(x.int(), x)
    with pytest.raises(ValueError, match="`y` is on cpu"):
        layers_python.scale_add(x, np.ones(4, "f4"), x, 1.0)
    on_host = jax.device_put(np.ones(4, "f4"), jax.devices("cpu")[0])
    with pytest.raises(jax.errors.JaxRuntimeError, match="`x` is on cpu"):
        layers_jax.scale_add(on_host, on_host, 1.0).block_until_ready()
