"""An unsharp mask: several stages, a colour picture and a boundary condition."""

import halide as hl

import harness

x, y, c, xi, yi = hl.vars("x y c xi yi")


@harness.pipeline(size=(16, 16), output_size=lambda width, height: (width, height, 3), cache=1024)
def unsharp(width, height):
    """Sharpen a picture by adding back what a blur takes away."""
    src = harness.image("src", hl.UInt(8), (width, height, 3))
    edged = hl.BoundaryConditions.repeat_edge(src)
    red, green, blue = (hl.i32(edged[x, y, channel]) for channel in range(3))
    gray, blur_y, detail, sharp = map(hl.Func, ["gray", "blur_y", "detail", "sharp"])
    gray[x, y] = hl.i16((77 * red + 150 * green + 29 * blue) / 256)
    blur_y[x, y] = gray[x, y - 1] + 2 * gray[x, y] + gray[x, y + 1]
    blurred = (blur_y[x - 1, y] + 2 * blur_y[x, y] + blur_y[x + 1, y]) / 16
    detail[x, y] = gray[x, y] - blurred
    sharp[x, y, c] = hl.u8_sat(src[x, y, c] + 2 * detail[x, y])
    return sharp


@unsharp.schedule
def breadth_first(gray, blur_y, detail):
    """Finish each stage before the next begins."""
    for stage in (gray, blur_y, detail):
        stage.compute_root()


@unsharp.schedule
def tiled(gray, blur_y, detail, sharp):
    """Take one tile through all the stages. Each tile needs a rim of its neighbours' gray."""
    sharp.tile(x, y, xi, yi, 8, 8).reorder(xi, yi, c, x, y)
    for stage in (gray, blur_y, detail):
        stage.compute_at(sharp, x)


@unsharp.schedule
def prefetched(src, gray, blur_y, detail, sharp):
    """Slide down parallel strips in vectors, and ask for src two rows before it is needed.

    The prefetch is given by keyword: by position, Halide takes an ImageParam for an inlined Func
    and drops the prefetch. The trace has no prefetch event, so only the lowered statement shows it.
    """
    sharp.split(y, y, yi, 8).reorder(x, c, yi, y)
    sharp.parallel(y).vectorize(x, 8)
    sharp.prefetch(image=src, at=yi, offset=2, **{"from": yi})
    gray.store_at(sharp, y)
    for stage in (gray, blur_y, detail):
        stage.compute_at(sharp, yi).vectorize(x, 8)
