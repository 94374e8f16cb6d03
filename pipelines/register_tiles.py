"""A matrix product again, now for its innermost loop: how many sums it keeps in registers."""

import halide as hl

import harness

x, y, xi, yi = hl.vars("x y xi yi")


@harness.pipeline(size=(32, 16), time_size=(128, 128))
def register_tiles(columns, rows):
    """Add up each point in dot, and write it to product once it is complete."""
    a = harness.image("a", hl.Float(32), (columns, rows))
    b = harness.image("b", hl.Float(32), (columns, columns))
    k = hl.RDom([(0, columns)], "k")
    dot, product = hl.Func("dot"), hl.Func("product")
    dot[x, y] = 0.0
    dot[x, y] += a[k.x, y] * b[x, k.x]
    product[x, y] = dot[x, y]
    return product


@register_tiles.schedule
def one_vector(product):
    """One vector of sums at a time."""
    product.vectorize(x, 8)


@register_tiles.schedule
def tile(dot, product, k):
    """Four rows of sums, so that each load from b serves all four."""
    product.tile(x, y, xi, yi, 8, 4).vectorize(xi).unroll(yi)
    dot.compute_at(product, x).vectorize(x).unroll(y)
    dot.update().reorder(x, y, k.x).vectorize(x).unroll(y)


@register_tiles.schedule
def too_large(dot, product, k):
    """Sixty-four vectors of sums, which is more than any core has registers for."""
    product.tile(x, y, xi, yi, 32, 16).vectorize(xi, 8)
    dot.compute_at(product, x).vectorize(x, 8)
    dot.update().reorder(x, y, k.x).vectorize(x, 8).unroll(x).unroll(y)
