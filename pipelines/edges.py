"""An edge detector. Each schedule adds what `stats --real` suggests for the one before."""

import halide as hl

import harness

x, y = hl.vars("x y")


@harness.pipeline(size=(32, 64), time_size=(640, 480))
def edges(width, height):
    """Smooth a picture, then measure how steeply it changes at each point."""
    src = harness.image("src", hl.Float(32), (width + 4, height + 4))
    smooth, slope = hl.Func("smooth"), hl.Func("slope")
    smooth[x, y] = sum(src[x + i, y + j] for j in range(3) for i in range(3)) / 9
    across = smooth[x + 2, y + 1] - smooth[x, y + 1]
    down = smooth[x + 1, y + 2] - smooth[x + 1, y]
    slope[x, y] = hl.sqrt(across * across + down * down)
    return slope


@edges.schedule
def plain():
    """No schedule at all: one value at a time, on one core, with smooth inlined."""


@edges.schedule
def vectorized(slope):
    """Compute eight points of the output at once."""
    slope.vectorize(x, 8)


@edges.schedule
def parallel(slope):
    """Share the output among the cores, in strips."""
    slope.vectorize(x, 8)
    slope.parallel(y, 32)


@edges.schedule
def stored(smooth, slope):
    """Compute smooth once for each strip, and not at every use."""
    slope.vectorize(x, 8)
    slope.parallel(y, 32)
    smooth.compute_at(slope, y)


@edges.schedule
def tuned(smooth, slope):
    """Now that smooth has loops of its own, vectorize them too."""
    slope.vectorize(x, 8)
    slope.parallel(y, 32)
    smooth.compute_at(slope, y)
    smooth.vectorize(x, 8)
