"""What users stored with any release opens whole. Never regenerate the files in `stored/`."""

from pathlib import Path

import pytest

import harness

FORMAT_1 = Path(__file__).with_name("stored") / "format-1"


@pytest.mark.parametrize("name", ["trace.txt", "trace.bin"])
def test_a_trace_with_notes_of_format_1(name):
    (run,) = harness.load(FORMAT_1 / name)
    figures = run.figures
    assert (figures.title, figures.size, figures.complete) == ("pair / rows", [3, 2], True)
    assert (figures.stores, figures.loads, figures.funcs["g"].calls) == (8 + 6, 16 + 12, 12)
    assert (figures.peak_heap_bytes, figures.parallel_tasks, figures.cache_misses) == (16, 2, 3)
    assert "h.parallel(y)" in run.trace.code.source


def test_a_baseline_of_format_1():
    assert [each.status for each in harness.check(FORMAT_1 / "pair.py").findings] == ["same"]
