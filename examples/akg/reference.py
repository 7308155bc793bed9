def sub_add(a, b, c, out):
    out[...] = a - b + c


def mul_broadcast(a, b, out):
    out[...] = a * b


def double2d(a, out):
    out[...] = 2 * a
