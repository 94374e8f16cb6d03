"""The figures that Halide's lesson 8 publishes."""

import pytest

import harness


@pytest.mark.parametrize("encoding", ["binary", "text"])
@pytest.mark.parametrize(
    ("schedule", "stores", "loads", "memory"),
    [
        ("inlined", 16, 0, 0),
        ("root", 41, 64, 100),
        ("at_y", 56, 64, 40),
        ("sliding_y", 41, 64, 40),
        ("sliding_x", 41, 64, 40),
    ],
)
def test_published_figures(schedule, stores, loads, memory, encoding):
    figures = harness.run("producer_consumer", schedule, encoding=encoding).figures
    assert (figures.stores, figures.loads, figures.peak_bytes) == (stores, loads, memory)
    assert figures.peak_heap_bytes == memory
    if schedule == "inlined":
        producer = figures.funcs["producer"]
        assert (producer.inlined, producer.stores, producer.calls) == (True, None, 64)
        assert (producer.points, figures.recomputed) == (25, 39)
