import halide as hl

import harness

x, xi = hl.vars("x xi")


@harness.pipeline(size=(32,))
def padded():
    bytes_, evens = hl.funcs("bytes evens")
    bytes_[x] = hl.u8(x)
    evens[x] = bytes_[2 * x]
    bytes_.compute_root().bound(x, 0, 16384)
    evens.vectorize(x, 16)
    return evens


@harness.pipeline(size=(16,))
def per_lane():
    squares, pairs = hl.funcs("squares pairs")
    squares[x] = x * x
    pairs[x] = squares[x] + squares[x + 1]
    pairs.split(x, x, xi, 8).vectorize(xi)
    squares.compute_at(pairs, xi)
    return pairs
