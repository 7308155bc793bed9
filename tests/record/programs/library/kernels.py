import triton
import triton.language as tl

from .numbers import ONE


@triton.jit
def imported(x):
    tl.store(x, ONE)
