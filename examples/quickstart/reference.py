"""What the kernels must compute. Each function fills its output in place."""

import numpy as np


def scale_add(x, y, out, alpha):
    out[...] = alpha * x + y


def softmax(x, out):
    weights = np.exp(x - x.max(-1, keepdims=True))
    out[...] = weights / weights.sum(-1, keepdims=True)


def relu(x, out):
    out[...] = np.maximum(x, 0)
