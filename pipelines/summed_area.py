"""Two scans. Each step needs the one before, so speed has to come from the other dimension."""

import halide as hl

import harness

x, y, xo, xi = hl.vars("x y xo xi")
GUARD = hl.TailStrategy.GuardWithIf


@harness.pipeline(size=(16, 16), cache=512)
def summed_area(width, height):
    """Each point is the sum of all pixels above it and to its left, its own included."""
    src = harness.image("src", hl.UInt(8), (width, height))
    rx, ry = hl.RDom([(1, width - 1)], "rx"), hl.RDom([(1, height - 1)], "ry")
    across, table = hl.Func("across"), hl.Func("table")
    across[x, y] = hl.u32(src[x, y])
    across[rx.x, y] += across[rx.x - 1, y]
    table[x, y] = across[x, y]
    table[x, ry.x] += table[x, ry.x - 1]
    return table


@summed_area.schedule
def by_columns(across, table, ry):
    """Scan every row, then scan down one column at a time."""
    across.compute_root()
    table.update().reorder(ry.x, x)


@summed_area.schedule
def by_rows(across, table, ry):
    """Hold one row of across at a time, and move all the columns down together."""
    across.compute_at(table, y)
    table.update().reorder(x, ry.x)


@summed_area.schedule
def parallel(across, table, ry):
    """A task for each row, then a task for each band of columns, a vector wide."""
    across.compute_at(table, y)
    table.parallel(y)
    down = table.update().split(x, xo, xi, 4, GUARD)
    down.reorder(xi, ry.x, xo).vectorize(xi).parallel(xo)
