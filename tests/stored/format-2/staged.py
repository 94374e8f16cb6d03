import halide as hl

import harness

x, y = hl.vars("x y")


@harness.pipeline(size=(3, 2))
def staged(width, height):
    src = harness.image("src", hl.Float(32), (width + 2, height))
    f, g, h = hl.funcs("f g h")
    f[x, y] = src[x, y]
    f[x, y] += src[x + 1, y]
    g[x, y] = f[x, y] * 2
    h[x, y] = g[x, y] + g[x + 1, y]
    return h


@staged.schedule
def rows(f, h):
    h.parallel(y).vectorize(x, 2, hl.TailStrategy.GuardWithIf)
    f.compute_at(h, y)
