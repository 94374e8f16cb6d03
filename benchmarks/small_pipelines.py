"""One pipeline of each common kind, with an expert's schedule, for `tuning.py` to be held to."""

import halide as hl

import harness

x, y, c, xo, yo, xi, yi, u = hl.vars("x y c xo yo xi yi u")
F32, GUARD = hl.Float(32), hl.TailStrategy.GuardWithIf


@harness.pipeline(time_size=(1536, 1024))
def thin_edges(width, height):
    src = hl.BoundaryConditions.repeat_edge(harness.image("src", hl.UInt(8), (width, height)))
    wide, across, down, size, out = hl.funcs("wide across down size out")
    wide[x, y] = hl.i16(src[x, y])
    across[x, y] = sum(
        w * (wide[x + 1, y + j] - wide[x - 1, y + j]) for j, w in [(-1, 1), (0, 2), (1, 1)]
    )
    down[x, y] = sum(
        w * (wide[x + i, y + 1] - wide[x + i, y - 1]) for i, w in [(-1, 1), (0, 2), (1, 1)]
    )
    size[x, y] = hl.abs(across[x, y]) + hl.abs(down[x, y])
    near = hl.max(size[x - 1, y], size[x + 1, y], size[x, y - 1], size[x, y + 1])
    out[x, y] = hl.u8(hl.select(size[x, y] >= near, size[x, y] / 8, 0))
    return out


@thin_edges.schedule
def thin_edges_expert(wide, size, out):
    out.split(y, yo, yi, 32).vectorize(x, 32).parallel(yo)
    for each in (wide, size):
        each.store_at(out, yo).compute_at(out, yi).vectorize(x, 16)


@harness.pipeline(time_size=(1024, 1024))
def pyramid(width, height):
    levels = [hl.BoundaryConditions.repeat_edge(harness.image("src", F32, (width, height)))]
    for number in range(1, 4):
        fine, rows, level = levels[-1], hl.Func(f"rows{number}"), hl.Func(f"level{number}")
        rows[x, y] = fine[x, 2 * y - 1] + 2 * fine[x, 2 * y] + fine[x, 2 * y + 1]
        level[x, y] = (rows[2 * x - 1, y] + 2 * rows[2 * x, y] + rows[2 * x + 1, y]) / 16
        levels.append(level)
    out = levels.pop()
    for number in (2, 1, 0):
        coarse, out = out, hl.Func(f"up{number}")
        grown = sum(coarse[(x + i) / 2, (y + j) / 2] for i in (0, 1) for j in (0, 1))
        out[x, y] = 1.5 * levels[number][x, y] - grown / 8
    return out


@pyramid.schedule
def pyramid_expert(**funcs):
    for number in (1, 2, 3):
        level = funcs[f"level{number}"].compute_root().split(y, yo, yi, 8).parallel(yo)
        level.vectorize(x, 8)
        funcs[f"rows{number}"].compute_at(level, yi).vectorize(x, 8)
    out = funcs["up0"].split(y, yo, yi, 32).parallel(yo).vectorize(x, 16)
    for name in ("up1", "up2"):
        funcs[name].store_at(out, yo).compute_at(out, yi).vectorize(x, 16)


@harness.pipeline(time_size=(768, 512))
def product(width, height):
    a, b = harness.image("a", F32, (512, height)), harness.image("b", F32, (width, 512))
    r, (acc, out) = hl.RDom([(0, 512)]), hl.funcs("acc out")
    acc[x, y] += a[r, y] * b[x, r]
    out[x, y] = acc[x, y]
    return out


@product.schedule
def product_expert(acc, out, r):
    out.tile(x, y, xi, yi, 24, 4).vectorize(xi, 8).unroll(xi).unroll(yi)
    out.split(y, yo, y, 8).reorder(y, x, yo).parallel(yo)
    acc.compute_at(out, y).vectorize(x, 8).unroll(x).unroll(y)
    acc.update().reorder(x, y, r.x).vectorize(x, 8).unroll(x).unroll(y)


@harness.pipeline(time_size=(64, 56, 56))
def convolution(channels, width, height):
    src = harness.image("src", F32, (32, width + 2, height + 2))
    weights = harness.image("weights", F32, (channels, 32, 9))
    r, (acc, out) = hl.RDom([(0, 32), (0, 3), (0, 3)]), hl.funcs("acc out")
    acc[c, x, y] += weights[c, r.x, r.y + 3 * r.z] * src[r.x, x + r.y, y + r.z]
    out[c, x, y] = hl.max(acc[c, x, y], 0)
    return out


@convolution.schedule
def convolution_expert(acc, out, r):
    out.tile(c, x, u, xi, 16, 4).vectorize(u, 8).unroll(u).unroll(xi).parallel(y)
    acc.compute_at(out, c).vectorize(c, 8).unroll(c).unroll(x)
    acc.update().reorder(c, x, r.x, r.y, r.z).vectorize(c, 8).unroll(c).unroll(x)


@harness.pipeline(time_size=(1024, 1024))
def row_scores(width, height):
    src, r = harness.image("src", F32, (width, height)), hl.RDom([(0, width)])
    total, squares, out = hl.funcs("total squares out")
    total[y] += src[r, y]
    squares[y] += (src[r, y] - total[y] / width) ** 2
    out[x, y] = (src[x, y] - total[y] / width) / hl.sqrt(squares[y] / width + 1)
    return out


@row_scores.schedule
def row_scores_expert(total, squares, out, r):
    out.split(y, yo, yi, 16).vectorize(x, 8).parallel(yo)
    for each in (total, squares):
        outer, inner = hl.RVar("outer"), hl.RVar("inner")
        lanes = each.compute_at(out, yi).update().split(r.x, outer, inner, 32, GUARD)
        lanes = lanes.rfactor(inner, u).compute_at(out, yi).vectorize(u, 8)
        lanes.update().reorder(u, outer).vectorize(u, 8).unroll(u)


@harness.pipeline(time_size=(2048, 1024))
def equalize(width, height):
    src = harness.image("src", hl.UInt(8), (width, height))
    r, s = hl.RDom([(0, width), (0, height)]), hl.RDom([(1, 255)])
    counts, below, out = hl.funcs("counts below out")
    counts[x] = 0
    counts[src[r.x, r.y]] += 1
    below[x] = counts[x]
    below[s.x] += below[s.x - 1]
    out[x, y] = hl.u8(below[src[x, y]] * 255 / (width * height))
    return out


@equalize.schedule
def equalize_expert(counts, below, out, r):
    outer, inner = hl.RVar("outer"), hl.RVar("inner")
    strips = counts.compute_root().update().split(r.y, outer, inner, 32, GUARD).rfactor(outer, u)
    strips.compute_root().vectorize(x, 8).update().parallel(u)
    counts.update().vectorize(x, 8)
    below.compute_root()
    out.vectorize(x, 32).parallel(y, 32)


@harness.pipeline(time_size=(2048, 1024))
def turned(width, height):
    src, out = harness.image("src", hl.UInt(16), (height, width)), hl.Func("out")
    copy = hl.Func("copy")
    copy[x, y] = src[x, y]
    out[x, y] = copy[y, x]
    return out


@turned.schedule
def turned_expert(copy, out):
    out.tile(x, y, xo, yo, x, y, 64, 32).tile(x, y, xi, yi, 8, 8).vectorize(xi).unroll(yi)
    out.parallel(yo)
    copy.compute_at(out, x).vectorize(x).unroll(y)


@harness.pipeline(time_size=(1024, 1024))
def box(width, height):
    src = harness.image("src", hl.UInt(8), (width + 14, height + 14))
    r, (down, out) = hl.RDom([(0, 15)]), hl.funcs("down out")
    down[x, y] = hl.sum(hl.u16(src[x, y + r]))
    out[x, y] = hl.u8(hl.sum(down[x + r, y]) / 225)
    return out


@box.schedule
def box_expert(down, out):
    out.split(y, yo, yi, 32).vectorize(x, 64).parallel(yo)
    down.compute_at(out, yi).vectorize(x, 64)


@harness.pipeline(time_size=(1024, 1024))
def running_sums(width, height):
    src = harness.image("src", hl.UInt(8), (width, height))
    across, down = hl.RDom([(1, width - 1)]), hl.RDom([(1, height - 1)])
    sums, out = hl.funcs("sums out")
    sums[x, y] = hl.u32(src[x, y])
    sums[across, y] += sums[across - 1, y]
    sums[x, down] += sums[x, down - 1]
    out[x, y] = sums[x, y]
    return out


@running_sums.schedule
def running_sums_expert(sums, out, down):
    sums.compute_root().vectorize(x, 8).parallel(y, 32)
    sums.update(0).parallel(y, 32)
    sums.update(1).split(x, xo, xi, 64).reorder(xi, down.x, xo).vectorize(xi, 8)
    sums.update(1).parallel(xo)
    out.vectorize(x, 8).parallel(y, 32)
