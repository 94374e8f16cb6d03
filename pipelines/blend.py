"""So little arithmetic for each byte that, past the first step, no schedule helps much."""

import halide as hl

import harness

x, y, xi, yi = hl.vars("x y xi yi")


@harness.pipeline(size=(32, 16), time_size=(1024, 512))
def blend(width, height):
    """Mix two pictures, three parts to one."""
    under = harness.image("under", hl.Float(32), (width, height))
    over = harness.image("over", hl.Float(32), (width, height))
    mixed = hl.Func("mixed")
    mixed[x, y] = 0.75 * under[x, y] + 0.25 * over[x, y]
    return mixed


@blend.schedule
def plain():
    """One value at a time, on one core."""


@blend.schedule
def simple(mixed):
    """Vectors, in parallel strips."""
    mixed.vectorize(x, 8).parallel(y, 16)


@blend.schedule
def elaborate(mixed):
    """Unrolled tiles as well, which save instructions and not a byte."""
    mixed.tile(x, y, xi, yi, 32, 4).vectorize(xi, 8).unroll(xi).unroll(yi).parallel(y, 4)
