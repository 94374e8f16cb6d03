"""A reduction over a Tuple: two values that have to be updated together."""

import halide as hl

import harness

x = hl.Var("x")
GUARD = hl.TailStrategy.GuardWithIf


@harness.pipeline(size=(16, 12), output_size=lambda width, height: (width,), cache=512)
def argmax(width, height):
    """For each column, the first row where it is brightest, and that brightness."""
    src = harness.image("src", hl.Float(32), (width, height))
    r = hl.RDom([(0, height)], "r")
    best = hl.Func("best")
    best[x] = (0, src[x, 0])
    row, value = best[x][0], best[x][1]
    brighter = src[x, r.x] > value
    best[x] = (hl.select(brighter, r.x, row), hl.max(src[x, r.x], value))
    return best


@argmax.schedule
def by_columns(best, r):
    """Search one column to its end, then the next."""
    best.update().reorder(r.x, x)


@argmax.schedule
def by_rows(best, r):
    """Keep every column's best so far, and read the picture in the order it is stored."""
    best.update().reorder(x, r.x)


@argmax.schedule
def vectorized(best, r):
    """Search eight columns at once: one vector of rows, and one of values."""
    best.vectorize(x, 8, GUARD)
    best.update().reorder(x, r.x).vectorize(x, 8, GUARD)
