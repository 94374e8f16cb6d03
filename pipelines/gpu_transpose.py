"""A transpose on a GPU: coalescing both images takes shared memory, and that takes padding."""

import halide as hl

import harness

x, y, xi, yi = hl.vars("x y xi yi")


@harness.pipeline(size=(96, 96), time_size=(256, 256))
def gpu_transpose(width, height):
    """Swap rows and columns."""
    src = harness.image("src", hl.Float(32), (height, width))
    tile, flipped = hl.Func("tile"), hl.Func("flipped")
    tile[x, y] = src[x, y]
    flipped[x, y] = tile[y, x]
    return flipped


@gpu_transpose.schedule
def cpu(flipped):
    """Tiles on the CPU, whose result the others must give."""
    flipped.tile(x, y, xi, yi, 32, 32)


@gpu_transpose.schedule
def direct(flipped):
    """A warp writes along a row, and so reads down a column: a sector for each value."""
    flipped.gpu_tile(x, y, xi, yi, 32, 32)


@gpu_transpose.schedule
def staged(tile, flipped):
    """Copy rows into shared memory first. A column of the copy then lies in a single bank."""
    flipped.gpu_tile(x, y, xi, yi, 32, 32)
    tile.compute_at(flipped, x).gpu_threads(x, y)


@gpu_transpose.schedule
def padded(tile, flipped):
    """Make the copy's rows 33 long, so that a column crosses all 32 banks."""
    flipped.gpu_tile(x, y, xi, yi, 32, 32)
    tile.compute_at(flipped, x).gpu_threads(x, y).align_storage(x, 33)
