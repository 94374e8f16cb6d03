"""The sum of two tensors of different shapes, by numpy's rules of broadcasting.

Shapes are in numpy's order, as in `--param a=5x6x7 --param b=1x6x1`. `--size` is in Halide's, and
resizes the dimensions that are not broadcast. To compare the schedules here with one that Halide
finds, add `-s auto:Mullapudi2016`.
"""

import halide as hl
import numpy as np

import harness

GUARD = hl.TailStrategy.GuardWithIf
TYPES = {
    **{f"int{bits}": hl.Int(bits) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": hl.UInt(bits) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": hl.Float(bits) for bits in (16, 32, 64)},
}


def broadcast_size(a, b):
    try:
        return np.broadcast_shapes(a, b)[::-1]
    except ValueError:
        raise harness.BadInput(
            f"The shapes {a} and {b} do not broadcast: counted from the last, each pair of "
            "extents must be equal or hold a 1."
        ) from None


def stretched(name, type, shape, size, point):
    """A tensor's value at a point. Along a dimension of extent 1, every point reads element 0."""
    extents = [1 if own == 1 else full for own, full in zip(shape[::-1], size, strict=False)]
    tensor = harness.image(name, type, extents)
    return tensor[[0 if extent == 1 else var for extent, var in zip(extents, point, strict=False)]]


@harness.pipeline(size=broadcast_size)
def broadcast_add(*size, a=(5, 6, 7), b=(1, 6, 1), type="float32"):
    """Add two tensors, repeating each along the dimensions where it has one element."""
    if type not in TYPES:
        raise harness.BadInput(f"The type {type} is not supported. Use one of {', '.join(TYPES)}.")
    if len(size) != len(broadcast_size(a, b)):
        raise harness.BadInput(f"The size needs as many extents as the longer of {a} and {b}.")
    point = [hl.Var(f"d{axis}") for axis in range(len(size))]
    left = stretched("a", TYPES[type], a, size, point)
    right = stretched("b", TYPES[type], b, size, point)
    total = hl.Func("total")
    total[point] = left + right
    return total


@broadcast_add.schedule
def serial(total):
    """One element at a time: a repeated value is read again for each."""
    total.serial(total.args()[0])


@broadcast_add.schedule
def vectorized(total):
    """Four elements at a time: a value repeated along the vector is read once for all four."""
    total.vectorize(total.args()[0], 4, GUARD)


@broadcast_add.schedule
def parallel(total):
    """The same vectors, with a task for each slice of the outermost dimension."""
    total.vectorize(total.args()[0], 4, GUARD)
    total.parallel(total.args()[-1])
