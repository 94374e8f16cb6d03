"""A matrix product: three loops, the same arithmetic in any order, and very different reuse."""

import halide as hl

import harness

x, y, xi, yi = hl.vars("x y xi yi")
GUARD = hl.TailStrategy.GuardWithIf


@harness.pipeline(size=(16, 16), time_size=(256, 256), cache=768)
def matmul(columns, rows):
    """Each point is a row of a times a column of b."""
    a = harness.image("a", hl.Int(32), (columns, rows))
    b = harness.image("b", hl.Int(32), (columns, columns))
    k = hl.RDom([(0, columns)], "k")
    product = hl.Func("product")
    product[x, y] = 0
    product[x, y] += a[k.x, y] * b[x, k.x]
    return product


@matmul.schedule
def naive(product, k):
    """Finish one dot product at a time, each down a whole column of b."""
    product.update().reorder(k.x, x, y)


@matmul.schedule
def reordered(product, k):
    """Add a multiple of a row of b to a row of the product: all along rows."""
    product.update().reorder(x, k.x, y)


@matmul.schedule
def tiled(product, k):
    """Finish one tile at a time, so that what is fetched of b serves several rows."""
    update = product.update()
    update.tile(x, y, xi, yi, 8, 4, GUARD)
    update.reorder(xi, yi, k.x, x, y)


@matmul.schedule
def vectorized(product, k):
    """The same tiles, each row a vector: one load from a serves all of its lanes."""
    update = product.update()
    update.tile(x, y, xi, yi, 8, 4, GUARD)
    update.reorder(xi, yi, k.x, x, y)
    update.vectorize(xi).unroll(yi)


@matmul.reference
def numpy(a, b):
    return a @ b
