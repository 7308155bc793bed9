def scale(x, out, factor):
    out[:] = x * factor


def square(x, out):
    out[:] = x * x
