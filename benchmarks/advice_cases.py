"""Pipelines of several shapes for `advice.py`, each with a poor start and an expert's schedule."""
# ruff: noqa: F811 - each pipeline has a `start` and an `expert`

import halide as hl

import harness

x, y, c, u, xi, yi, yo = hl.vars("x y c u xi yi yo")


@harness.pipeline(time_size=(2048, 1024))
def stencils(width, height):
    src = harness.image("src", hl.Float(32), (width + 2, height + 2))
    rows, box, sharp = hl.funcs("rows box sharp")
    rows[x, y] = src[x, y] + src[x + 1, y] + src[x + 2, y]
    box[x, y] = (rows[x, y] + rows[x, y + 1] + rows[x, y + 2]) / 9
    sharp[x, y] = 2 * src[x + 1, y + 1] - box[x, y]
    return sharp


@stencils.schedule
def start(rows, box):
    rows.compute_root()
    box.compute_root()


@stencils.schedule
def expert(rows, sharp):
    sharp.split(y, yo, yi, 32).vectorize(x, 8).parallel(yo)
    rows.store_at(sharp, yo).compute_at(sharp, yi).vectorize(x, 8)


@harness.pipeline(time_size=(384, 384))
def gram(width, height):
    table = harness.image("table", hl.Float(32), (max(width, height), 256))
    r = hl.RDom([(0, 256)], "r")
    dots, scaled = hl.funcs("dots scaled")
    dots[x, y] = 0.0
    dots[x, y] += table[x, r.x] * table[y, r.x]
    scaled[x, y] = dots[x, y] / 256
    return scaled


@gram.schedule
def start():
    pass


@gram.schedule
def expert(dots, scaled, r):
    scaled.tile(x, y, xi, yi, 24, 4).vectorize(xi, 8).unroll(xi).unroll(yi).parallel(y, 4)
    dots.compute_at(scaled, x).vectorize(x, 8).unroll(x).unroll(y)
    dots.update().reorder(x, y, r.x).vectorize(x, 8).unroll(x).unroll(y)


@harness.pipeline(time_size=(1024, 1024))
def turn(width, height):
    src = harness.image("src", hl.UInt(16), (height, width))
    turned = hl.Func("turned")
    turned[x, y] = src[y, x]
    return turned


@turn.schedule
def start():
    pass


@turn.schedule
def expert(src, turned):
    turned.tile(x, y, xi, yi, 8, 8).vectorize(xi).unroll(yi).parallel(y, 4)
    src.in_().compute_at(turned, x).vectorize(hl._0).unroll(hl._1)


@harness.pipeline(time_size=(1600, 900, 3))
def tones(width, height, channels):
    src = harness.image("src", hl.UInt(8), (width, height, 3), interleaved=True)
    curve, toned = hl.funcs("curve toned")
    curve[u] = hl.u8(hl.pow(hl.f32(u) / 255, hl.f32(0.75)) * 255)
    toned[x, y, c] = curve[hl.i32(src[x, y, c])]
    toned.output_buffer().dim(0).set_stride(3).dim(2).set_stride(1).set_bounds(0, 3)
    return toned


@tones.schedule
def start():
    pass


@tones.schedule
def expert(curve, toned):
    curve.compute_root()
    toned.reorder(c, x, y).unroll(c).parallel(y, 16)


@harness.pipeline(time_size=(2048, 1024), output_size=())
def energy(width, height):
    src = harness.image("src", hl.UInt(8), (width, height))
    r = hl.RDom([(0, width), (0, height)], "r")
    total = hl.Func("total")
    total[()] = hl.u32(0)
    total[()] += hl.u32(src[r.x, r.y]) * src[r.x, r.y]
    return total


@energy.schedule
def start():
    pass


@energy.schedule
def expert(total, r):
    lane, row = hl.RVar("lane"), hl.RVar("row")
    update = total.update().split(r.x, r.x, lane, 32).split(r.y, r.y, row, 32)
    partial = update.rfactor([(lane, x), (r.y, y)])
    partial.compute_root().vectorize(x).update().vectorize(x).parallel(y)
