import halide as hl
import numpy as np

import harness

x, y, yi = hl.vars("x y yi")
CURVE = np.arange(256, dtype=np.uint8)[::-1].copy()


@harness.pipeline(size=(8, 8), time_size=(32, 16))
def graded(width, height):
    src = harness.image("src", hl.UInt(8), (width, height + 2))
    curve, gain = hl.Buffer(CURVE, "curve"), hl.Param(hl.Float(32), "gain", 1.0)
    r = hl.RDom([(0, 3)], "r")
    total, out = hl.funcs("total out")
    total[x, y] += hl.f32(src[x, y + r.x]) * gain
    out[x, y] = curve[hl.u8(hl.clamp(total[x, y] / 3, 0, 255))]
    return out


@graded.schedule
def strips(src, total, out):
    lanes = hl.get_host_target().natural_vector_size(hl.Float(32))
    out.split(y, y, yi, 4).parallel(y).vectorize(x, lanes)
    total.compute_at(out, yi).update().vectorize(x, lanes)
    src.dim(0).set_min(0)
