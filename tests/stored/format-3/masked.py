import halide as hl

import harness

x, y = hl.vars("x y")


@harness.pipeline(size=(6, 2))
def masked(width, height):
    src = harness.image("src", hl.UInt(16), (width + 2, height))
    f, g, h = hl.funcs("f g h")
    f[x, y] = src[x, y]
    f[x, y] += src[x + 1, y]
    g[x, y] = f[x, y] * 2
    h[x, y] = hl.absd(g[x, y], g[x + 1, y])
    return h


@masked.schedule
def rows(f, h):
    h.parallel(y).vectorize(x, 4, hl.TailStrategy.Predicate)
    f.compute_at(h, y)
