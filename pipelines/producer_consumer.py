"""Two Funcs and a small stencil: where to compute a producer, and where to keep it."""

import halide as hl

import harness

x, y, xi, yi = hl.vars("x y xi yi")


@harness.pipeline(size=(4, 4))
def producer_consumer():
    """The consumer is the mean of a 2x2 neighbourhood of a costly producer."""
    producer, consumer = hl.Func("producer"), hl.Func("consumer")
    producer[x, y] = hl.sin(x * y)
    consumer[x, y] = (
        producer[x, y] + producer[x, y + 1] + producer[x + 1, y] + producer[x + 1, y + 1]
    ) / 4
    return consumer


@producer_consumer.schedule
def inlined(producer):
    """Halide's default: compute the producer at each use, and keep nothing."""
    producer.compute_inline()


@producer_consumer.schedule
def root(producer):
    """Compute all of the producer first, and keep all of it."""
    producer.compute_root()


@producer_consumer.schedule
def at_y(producer, consumer):
    """For each row of the consumer, compute the two rows that it needs."""
    producer.compute_at(consumer, y)


@producer_consumer.schedule
def at_x(producer, consumer):
    """For each point of the consumer, compute the four values that it needs."""
    producer.compute_at(consumer, x)


@producer_consumer.schedule
def sliding_y(producer, consumer):
    """Keep the storage outside the loop over rows, so each row needs only one new row."""
    producer.store_root().compute_at(consumer, y)


@producer_consumer.schedule
def sliding_x(producer, consumer):
    """Keep the storage outside both loops, and compute each value just in time."""
    producer.store_root().compute_at(consumer, x)


@producer_consumer.schedule
def tiled(producer, consumer):
    """For each tile of the consumer, compute the slightly larger tile that it needs."""
    consumer.tile(x, y, xi, yi, 2, 2)
    producer.compute_at(consumer, x)
