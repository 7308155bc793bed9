def iota(out, n):
    out[:] = range(n)
