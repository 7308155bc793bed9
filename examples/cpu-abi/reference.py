"""What each kernel should compute."""

import numpy as np


def row_sums(x, out):
    out[:] = x.sum(axis=1)


def scale(x, out, factor):
    out[:] = factor * x


def fill(out, k, n):
    out[:] = n * k + np.arange(n)


def softmax(x, out):
    powers = np.exp(x - x.max(axis=1, keepdims=True))
    out[:] = powers / powers.sum(axis=1, keepdims=True)


def transpose(x, out):
    out[:] = x.T
