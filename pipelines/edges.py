"""An edge detector. Its schedules are the steps to the first guess that `tune` makes."""

import halide as hl

import harness

x, y, yo, yi = hl.vars("x y yo yi")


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
def stored(smooth):
    """Store smooth, in place of computing each value where it is used."""
    smooth.compute_root()


@edges.schedule
def vectorized(smooth, slope):
    """Compute slope and smooth in vectors."""
    slope.vectorize(x, 8)
    smooth.compute_root().vectorize(x, 8)


@edges.schedule
def parallel(smooth, slope):
    """Share slope and smooth among the cores."""
    slope.split(y, yo, yi, 16).vectorize(x, 8).parallel(yo)
    smooth.compute_root().split(y, yo, yi, 16).vectorize(x, 8).parallel(yo)


@edges.schedule
def tuned(smooth, slope):
    """Slide a window over smooth, so that each row is computed just before it is used."""
    slope.split(y, yo, yi, 16).vectorize(x, 8).parallel(yo)
    smooth.store_at(slope, yo).compute_at(slope, yi).vectorize(x, 8)
