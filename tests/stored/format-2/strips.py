import halide as hl

import harness

x, y, yi = hl.vars("x y yi")


@harness.pipeline(size=(8, 8), time_size=(32, 16))
def strips(width, height):
    src = harness.image("src", hl.UInt(8), (width, height + 1))
    wide, mean = hl.funcs("wide mean")
    wide[x, y] = hl.u16(src[x, y])
    mean[x, y] = hl.u8((wide[x, y] + wide[x, y + 1]) / 2)
    return mean


@strips.schedule
def sliding(wide, mean):
    mean.split(y, y, yi, 4).parallel(y).vectorize(x, 4)
    wide.store_at(mean, y).compute_at(mean, yi).unroll(x, 2)
