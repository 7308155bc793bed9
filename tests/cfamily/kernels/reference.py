import numpy as np


def affine(x, out, more):
    out[:] = -(2 * x + 3 + more)


def filtered(x, out, weights):
    out[:] = np.correlate(x, weights)


def reverse(x, out):
    out[:] = x[::-1]


def clusters(out):
    out[:] = [0, 1, 10, 11, 20, 21, 30, 31]


def copy(x, out):
    out[:] = x
