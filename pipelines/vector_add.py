"""The sum of two arrays, of any element type and with one to four dimensions.

Try `--param type=int16 --param dims=3`, or `--size 10x3`.
"""

import halide as hl

import harness

x, y, z, w, xo, xi = hl.vars("x y z w xo xi")
GUARD = hl.TailStrategy.GuardWithIf

TYPES = {
    **{f"int{bits}": hl.Int(bits) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": hl.UInt(bits) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": hl.Float(bits) for bits in (16, 32, 64)},
}
SIZES = {1: (20,), 2: (20, 8), 3: (20, 4, 2), 4: (20, 4, 2, 2)}


def default_size(dims):
    if dims not in (None, *SIZES):
        raise harness.BadInput(f"dims must be 1, 2, 3 or 4, not {dims}.")
    return SIZES[dims or 1]


@harness.pipeline(size=default_size)
def vector_add(*size, type="float32", dims=None):
    """Add two arrays, element by element."""
    if type not in TYPES:
        raise harness.BadInput(f"The type {type} is not supported. Use one of {', '.join(TYPES)}.")
    if len(size) != len(default_size(dims or len(size))):
        raise harness.BadInput(f"dims is {dims}, so the size needs that many extents.")
    a, b = harness.image("a", TYPES[type], size), harness.image("b", TYPES[type], size)
    point = (x, y, z, w)[: len(size)]
    total = hl.Func("total")
    total[point] = a[point] + b[point]
    return total


@vector_add.schedule
def serial(total):
    """One element at a time."""
    total.serial(x)


@vector_add.schedule
def vectorized(total):
    """Eight elements at a time. In the last vector, the lanes past the end stay idle."""
    total.vectorize(x, 8, GUARD)


@vector_add.schedule(lanes=[4, 16])
def width(total, lanes):
    """The same at another width. Nothing is left over only if it divides the extent."""
    total.vectorize(x, lanes, GUARD)


@vector_add.schedule
def parallel(total):
    """A task for each vector. Real tasks should be far larger, to repay their cost."""
    total.split(x, xo, xi, 4, GUARD).vectorize(xi).parallel(xo)
