"""One Func and no inputs, so that only the order of the loops is left to look at."""

import halide as hl

import harness

x, y, xo, yo, xi, yi, xy = hl.vars("x y xo yo xi yi xy")


@harness.pipeline(size=(8, 8), cache=128)
def gradient():
    """Each point is the sum of its coordinates."""
    gradient = hl.Func("gradient")
    gradient[x, y] = x + y
    return gradient


@gradient.schedule
def row_major(gradient):
    """Halide's default: x is the inner loop, so it finishes one row at a time."""
    gradient.reorder(x, y)


@gradient.schedule
def column_major(gradient):
    """Swap the loops: y is innermost, so it finishes one column at a time."""
    gradient.reorder(y, x)


@gradient.schedule
def split_with_tail(gradient):
    """Split x in threes. The last group shifts back to fit, and repeats a point."""
    gradient.split(x, xo, xi, 3)


@gradient.schedule
def fused(gradient):
    """Fuse x and y into one loop. The order stays the same: only the loop nest changes."""
    gradient.fuse(x, y, xy)


@gradient.schedule
def tiled(gradient):
    """Split both loops, and finish each tile before the next."""
    gradient.tile(x, y, xo, yo, xi, yi, 4, 4)


@gradient.schedule
def vectorized(gradient):
    """Compute four neighbours at once, in one vector."""
    gradient.split(x, xo, xi, 4).vectorize(xi)


@gradient.schedule
def unrolled(gradient):
    """Write the inner loop out in full. The order stays the same, with fewer branches."""
    gradient.split(x, xo, xi, 2).unroll(xi)


@gradient.schedule
def parallel_tiles(gradient):
    """Fuse the loops over tiles into one, and hand its iterations to different cores."""
    gradient.tile(x, y, xo, yo, xi, yi, 4, 4)
    gradient.fuse(xo, yo, xy).parallel(xy)
