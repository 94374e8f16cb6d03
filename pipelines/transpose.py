"""A transpose: whichever way the loops run, one of the two images is crossed against the grain."""

import halide as hl

import harness

x, y, xi, yi = hl.vars("x y xi yi")


@harness.pipeline(size=(16, 16), cache=768)
def transpose(width, height):
    """Swap rows and columns."""
    src = harness.image("src", hl.UInt(32), (height, width))
    flipped = hl.Func("flipped")
    flipped[x, y] = src[y, x]
    return flipped


@transpose.schedule
def naive(flipped):
    """Write along a row, and so read down a column: each load needs another cache line."""
    flipped.reorder(x, y)


@transpose.schedule
def tiled(flipped):
    """Work in tiles, whose few rows of src stay in the cache until the tile is done."""
    flipped.tile(x, y, xi, yi, 8, 8)


@transpose.schedule
def staged(src, flipped):
    """Copy each tile of src to a small block first, so both images move in whole vectors."""
    flipped.tile(x, y, xi, yi, 8, 8).vectorize(xi).unroll(yi)
    block = src.in_(flipped)
    block.compute_at(flipped, x).vectorize(hl._0).unroll(hl._1)
