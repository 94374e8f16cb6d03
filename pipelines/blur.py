"""A two-pass blur: the classic trade between memory, repeated work and parallelism."""

import halide as hl

import harness

x, y, xi, yi = hl.vars("x y xi yi")


def mean(a, b, c):
    """Summed in 32 bits, so that a 16-bit picture cannot overflow."""
    return hl.u16((hl.u32(a) + b + c) / 3)


@harness.pipeline(size=(16, 16), cache=512)
def blur(width, height):
    """A 3x3 box blur in two passes."""
    src = harness.image("src", hl.UInt(16), (width + 2, height + 2))
    blur_x, blur_y = hl.Func("blur_x"), hl.Func("blur_y")
    blur_x[x, y] = mean(src[x, y], src[x + 1, y], src[x + 2, y])
    blur_y[x, y] = mean(blur_x[x, y], blur_x[x, y + 1], blur_x[x, y + 2])
    return blur_y


@blur.schedule
def breadth_first(blur_x):
    """Finish all of blur_x, then start blur_y: nothing done twice, everything held."""
    blur_x.compute_root()


@blur.schedule
def inlined(blur_x):
    """Work out blur_x afresh wherever blur_y needs it: nothing held, much done again."""
    blur_x.compute_inline()


@blur.schedule
def sliding(blur_x, blur_y):
    """Add one row of blur_x for each row of blur_y, and keep only the last few."""
    blur_x.store_root().compute_at(blur_y, y)


@blur.schedule
def tiled(blur_x, blur_y):
    """Compute blur_x for one tile at a time: little memory, two rows done twice."""
    blur_y.tile(x, y, xi, yi, 8, 8)
    blur_x.compute_at(blur_y, x)


@blur.schedule
def tiled_vectorized(blur_x, blur_y):
    """The same tiles, with each row of a tile as one vector."""
    blur_y.tile(x, y, xi, yi, 8, 8).vectorize(xi)
    blur_x.compute_at(blur_y, x).vectorize(x, 8)


@blur.schedule
def parallel_strips(blur_x, blur_y):
    """Give each core a strip, and slide a window of blur_x down it."""
    blur_y.split(y, y, yi, 4).parallel(y)
    blur_x.store_at(blur_y, y).compute_at(blur_y, yi)


@blur.reference(tolerance=1)
def opencv(src):
    """OpenCV rounds once to the nearest, where each pass above rounds down."""
    import cv2

    return cv2.blur(src, (3, 3))[1:-1, 1:-1]
