"""A pipeline file, since only the harness's own traces mark parallel tasks."""

import halide as hl

import harness

x, y, xi, yi, tile = hl.vars("x y xi yi tile")


@harness.pipeline(size=(1280, 1280))  # type: ignore[untyped-decorator]
def tasks(width: int, height: int) -> hl.Func:
    source = harness.image("src", hl.UInt(16), (width + 2, height))
    mean = hl.Func("mean")
    mean[x, y] = (source[x, y] + source[x + 1, y] + source[x + 2, y]) / 3
    return mean.tile(x, y, xi, yi, 4, 4).fuse(x, y, tile).parallel(tile)
