"""What both kernels must compute."""


def matmul(a, b, c):
    c[...] = a @ b.T
