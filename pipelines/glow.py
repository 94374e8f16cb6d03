"""Three cheap stages, whose cost is in the trips that their values make to main memory."""

import halide as hl

import harness

x, y = hl.vars("x y")


@harness.pipeline(size=(16, 32), time_size=(1024, 512))
def glow(width, height):
    """Let the bright parts of a picture spill over the rows around them."""
    src = harness.image("src", hl.Float(32), (width, height + 2))
    bright, spread, lit = hl.Func("bright"), hl.Func("spread"), hl.Func("lit")
    bright[x, y] = hl.sqrt(hl.max(src[x, y] - 0.5, 0))
    spread[x, y] = bright[x, y] + bright[x, y + 1] + bright[x, y + 2]
    lit[x, y] = src[x, y + 1] + spread[x, y] / 4
    return lit


@glow.schedule
def separate(bright, spread, lit):
    """Each stage in vectors and in parallel, and each finished before the next begins."""
    lit.vectorize(x, 8).parallel(y, 16)
    spread.compute_root().vectorize(x, 8).parallel(y, 16)
    bright.compute_root().vectorize(x, 8).parallel(y, 16)


@glow.schedule
def inlined(bright, lit):
    """Each value of spread is used once, so it need not be kept at all."""
    lit.vectorize(x, 8).parallel(y, 16)
    bright.compute_root().vectorize(x, 8).parallel(y, 16)


@glow.schedule
def strips(bright, lit):
    """Compute bright for one strip at a time, and use it while it is still in the cache."""
    lit.vectorize(x, 8).parallel(y, 16)
    bright.compute_at(lit, y).vectorize(x, 8)
