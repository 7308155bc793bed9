import array
import ctypes
import inspect
import sys
import threading
import time

import numpy as np
import pytest
import zoo_python as zoo
from numpy.testing import assert_array_equal
from shared_checks import numbers, random_views


class OnlyDLPack:
    def __init__(self, wrapped):
        self.__dlpack__, self.__dlpack_device__ = wrapped.__dlpack__, wrapped.__dlpack_device__


class OldDLPack(OnlyDLPack):
    def __init__(self, wrapped):
        super().__init__(wrapped)
        self.__dlpack__ = lambda stream: wrapped.__dlpack__(stream=stream)


@pytest.mark.parametrize("wrap", [np.asarray, memoryview, OnlyDLPack, OldDLPack])
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_buffers_and_dlpack(wrap, dtype):
    x, out = numbers(10, dtype=dtype), np.empty(5, dtype)
    references = sys.getrefcount(x), sys.getrefcount(out)
    assert zoo.scale_add(wrap(x[:5]), wrap(x[::-2]), wrap(out), 3) is None
    assert_array_equal(out, 3 * x[:5] + x[::-2])
    with pytest.raises(ValueError, match="`out` has shape"):
        zoo.scale_add(wrap(x), wrap(x), wrap(out), 3)
    assert (sys.getrefcount(x), sys.getrefcount(out)) == references


def test_the_standard_library_s_buffers():
    class Line(ctypes.Structure):
        _fields_ = (("slope", ctypes.c_float), ("offset", ctypes.c_float))

    out = (ctypes.c_float * 2)()
    zoo.affine(array.array("f", [1, 2]), out, Line(2, 1))
    assert list(out) == [3, 5]


def test_keywords_and_optional_arrays():
    out = np.empty(3, np.float32)
    zoo.add_bias(out=out, x=numbers(3))
    assert_array_equal(out, numbers(3))
    zoo.add_bias(numbers(3), out, bias=numbers(3))
    assert_array_equal(out, 2 * numbers(3))
    assert str(inspect.signature(zoo.add_bias)) == "(x, out, bias=None, *, stream=None)"


def test_strides_are_read_and_other_layouts_copied():
    base, stride = numbers(6, 10), np.empty((), np.int32)
    views = [(base[::2, 1:4], 20), (base.T, 6), (base[::-1], 10), (base[:, ::2], 5)]
    for view, expected in views:
        sums = np.empty(len(view), np.float32)
        zoo.row_sums(view, sums, stride)
        assert_array_equal(sums, view.sum(1))
        assert stride == expected
    padded = np.zeros((3, 8), np.float32)
    zoo.twice(numbers(13)[1:].reshape(3, 4), padded[:, :4])
    assert_array_equal(padded, np.pad(2 * numbers(3, 4) + 2, [(0, 0), (0, 4)]))


def test_any_layouts_give_the_same_result():
    for seed in range(2000):
        x, y, z, out = (
            np.lib.stride_tricks.as_strided(
                (numbers(400) + start)[offset:], shape, np.multiply(strides, 4)
            )
            for start, (shape, strides, offset) in enumerate(random_views(seed, 4))
        )
        try:
            zoo.blend(x, y, z, out)
        except ValueError as error:
            assert "`out` is written, but its elements overlap" in str(error), seed
            assert not (out.flags.c_contiguous or out.flags.f_contiguous)
        else:
            assert_array_equal(out, x - y * z)


X = numbers(4)
FROZEN = np.broadcast_to(X, 4)
HUGE = np.broadcast_to(np.float32(1), 2**31)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((X.astype(float), X, X, 1), TypeError, "`x` is float64, but must be float32 or int32"),
        ((X.astype(">f4"), X, X, 1), TypeError, "`x` is a type that"),
        ((X, [1, 2], X, 1), TypeError, "`y` must be a buffer or a DLPack array"),
        ((X, None, X, 1), TypeError, "`y` must be an array"),
        ((X, X, X, "1"), TypeError, "`alpha` must be a number"),
        ((X, X, X), TypeError, "`alpha` is missing"),
        ((X, X, X, 1, 2), TypeError, "takes 4 arguments, but got 5"),
        ((X, X, FROZEN, 1), ValueError, "`out` is written, but is read-only"),
        ((X, X, OnlyDLPack(FROZEN), 1), ValueError, "`out` is written, but is read-only"),
        ((X, X, numbers(8)[::2], 1), ValueError, r"`out` has strides \(2\), but must have \(1\)"),
        ((X, X, numbers(3), 1), ValueError, r"`out` has shape \(3\)"),
        ((X, X, numbers(2, 2), 1), ValueError, "`out` has rank 2"),
        ((np.frombuffer(bytes(17), "f4", offset=1), X, X, 1), ValueError, "`x` are not aligned"),
        ((HUGE, X, X, 1), ValueError, "does not fit `n`"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        zoo.scale_add(*arguments)


def test_bad_integers_and_keywords():
    halves = numbers(2), numbers(2)
    for value, error in [
        (128, ValueError),
        (2**63, ValueError),
        (-(2**70), ValueError),
        (1.0, TypeError),
    ]:
        with pytest.raises(error, match="`N`"):
            zoo.max(X, *halves, False, 0, value)
    with pytest.raises(TypeError, match="`n` is unknown"):
        zoo.add_bias(X, X, n=4)


def test_other_threads_run_during_a_call():
    flags = np.zeros(3, np.int32)
    caller = threading.Thread(target=zoo.handshake, args=[flags])
    caller.start()
    while not flags[0] and caller.is_alive():
        time.sleep(0.001)
    flags[1] = 1
    caller.join()
    assert list(flags) == [1, 1, 1]
