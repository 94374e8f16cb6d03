"""A matrix product on a GPU: sums in registers, and tiles of the factors in shared memory."""

import halide as hl

import harness

x, y, xi, yi = hl.vars("x y xi yi")
ko, ki = hl.RVar("ko"), hl.RVar("ki")


@harness.pipeline(size=(32, 32), time_size=(64, 64))
def gpu_matmul(columns, rows):
    """Each point is a row of a times a column of b."""
    a = harness.image("a", hl.Int(32), (columns, rows))
    b = harness.image("b", hl.Int(32), (columns, columns))
    k = hl.RDom([(0, columns)], "k")
    a_tile, b_tile, dot, product = hl.funcs("a_tile b_tile dot product")
    a_tile[x, y] = a[x, y]
    b_tile[x, y] = b[x, y]
    dot[x, y] = 0
    dot[x, y] += a_tile[k.x, y] * b_tile[x, k.x]
    product[x, y] = dot[x, y]
    return product


@gpu_matmul.schedule
def cpu(product):
    """Tiles on the CPU, whose result the others must give."""
    product.tile(x, y, xi, yi, 16, 16)


@gpu_matmul.schedule
def registers(dot, product):
    """Each thread sums one point in a register, and reads a whole row and column itself."""
    product.gpu_tile(x, y, xi, yi, 16, 16)
    dot.compute_at(product, xi)


@gpu_matmul.schedule
def shared_tiles(a_tile, b_tile, dot, product, k):
    """A block fetches a tile of each factor together, and all its threads then use both."""
    product.gpu_tile(x, y, xi, yi, 16, 16)
    dot.compute_at(product, x).store_in(hl.MemoryType.Register).gpu_threads(x, y)
    dot.update().split(k.x, ko, ki, 16).reorder(ki, x, y, ko).gpu_threads(x, y)
    a_tile.compute_at(dot, ko).gpu_threads(x, y)
    b_tile.compute_at(dot, ko).gpu_threads(x, y)
