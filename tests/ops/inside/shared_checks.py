"""What the operators of `zoo.yaml` must do in every framework."""

import os
import struct

import numpy as np
import pytest

DEVICE = os.environ["DEVICE"]


def numbers(*shape, dtype=np.float32):
    return np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)


def random_views(seed, count):
    """Layouts of one shape, as (shape, strides, offset) within 400 elements."""
    random = np.random.default_rng(seed)
    shape = random.integers(0, 5, 2).tolist()
    return [(shape, random.choice([0, 1, 2, 4, 20], 2).tolist(), seed % 3) for _ in range(count)]


class SharedChecks:
    """A subclass gives `zoo`, `array`, `numpy`, `int32` and the framework's `errors`."""

    def same(self, result, expected):
        np.testing.assert_array_equal(self.numpy(result), np.asarray(expected), strict=True)

    def ones(self, *shape, dtype=np.float32):
        return self.array(np.ones(shape, dtype))

    def refuses(self, message, op, *arguments):
        with pytest.raises(self.errors, match=message):
            op(*arguments)

    def test_dtypes_pick_the_function(self):
        for dtype in (np.float32, np.int32):
            x = numbers(5, dtype=dtype)
            self.same(self.zoo.scale_add(self.array(x), self.array(x), alpha=3), 4 * x)

    def test_empty_arrays(self):
        self.same(self.zoo.scale_add(self.ones(0), self.ones(0), 2.0), numbers(0))

    def test_sizes_and_strides_come_off_the_arrays(self):
        sums, stride = self.zoo.row_sums(self.array(numbers(3, 5)))
        self.same(sums, numbers(3, 5).sum(1))
        self.same(stride, np.int32(5))
        self.same(self.zoo.twice(self.array(numbers(3, 5))), 2 * numbers(3, 5))

    def test_an_optional_array(self):
        x = self.array(numbers(4))
        self.same(self.zoo.add_bias(x), numbers(4))
        self.same(self.zoo.add_bias(x, x), 2 * numbers(4))

    def test_a_zeroed_output_sized_by_a_scalar(self):
        for _ in range(3):
            counts = self.zoo.histogram(self.array(numbers(7, dtype=np.int32)), 3)
            self.same(counts, np.int32([3, 2, 2]))

    def test_a_column_major_kernel(self):
        self.same(self.zoo.column_scan(self.array(numbers(3, 5))), numbers(3, 5).cumsum(0))

    def test_a_type_that_no_array_decides(self):
        self.same(self.zoo.iota(4, Out=self.int32), numbers(4, dtype=np.int32))

    def test_computed_shapes_and_awkward_names(self):
        even, odd = self.zoo.max(in_=self.array(numbers(5)), name_=True, lambda_=0.5, N=-2)
        self.same(even, np.float32([0.5, 4.5, 8.5]))
        self.same(odd, np.float32([2.5, 6.5]))

    def test_a_struct(self):
        line = self.bytes(struct.pack("ff", 2, 1))
        self.same(self.zoo.affine(self.array(numbers(3)), line), np.float32([1, 3, 5]))

    def bytes(self, data):
        return data

    def test_wrong_dtypes(self):
        x, op = self.ones(4), self.zoo.scale_add
        half, integers = self.ones(4, dtype=np.float16), self.ones(4, dtype=np.int32)
        self.refuses("`x` is float16, but must be float32 or int32", op, half, x, 1.0)
        self.refuses("`y` is int32, but must be float32", op, x, integers, 1.0)
        self.refuses("`y` is a type that", op, x, self.ones(4, dtype=np.complex64), 1.0)
        self.refuses("`y`", op, x, None, 1.0)

    def test_wrong_ranks_and_shapes(self):
        x, op = self.ones(4), self.zoo.scale_add
        self.refuses(r"`y` has rank 2, but must have rank 1: \(n\)", op, x, self.ones(2, 2), 1.0)
        self.refuses(r"`y` has shape \(5\), but must have \(n\) = \(4\)", op, x, self.ones(5), 1.0)
        self.refuses("`bias` has shape", self.zoo.add_bias, x, self.ones(3))
        self.refuses("`x` has rank 1", self.zoo.column_scan, x)
        self.refuses("`line` has 3 bytes, but must have 8", self.zoo.affine, x, self.bytes(b"abc"))

    def test_values_past_their_types(self):
        x, values = self.ones(4), self.ones(4, dtype=np.int32)
        self.refuses("`x` .* 40000 does not fit `rows`", self.zoo.row_sums, self.ones(40000, 1))
        self.refuses("`bins` is 2147483648, which does not fit", self.zoo.histogram, values, 2**31)
        self.refuses("`N` is 128, which does not fit int8", self.zoo.max, x, False, 0.0, 128)
        self.refuses(
            "`alpha` is 0.5, but must be an integer", self.zoo.scale_add, values, values, 0.5
        )
        self.refuses("`counts`: it is negative", self.zoo.histogram, values, -1)

    def test_a_call_that_no_variant_fits(self):
        self.refuses("cols <= 100", lambda: self.numpy(self.zoo.twice(self.ones(2, 101))))
