"""Pipelines handed over as objects, and results shown in a notebook."""

import subprocess
import sys

import halide as hl
import pytest

import harness

x, y = hl.vars("x y")


@harness.pipeline(size=(3, 2))
def ramp():
    f = hl.Func("f")
    f[x, y] = x + 10 * y
    return f


@ramp.schedule
def columns(f):
    f.reorder(y, x)


def test_a_pipeline_in_a_test_module():
    run = harness.run(ramp, columns)
    assert run.trace.stores("f").coordinates.tolist() == [
        [0, 0],
        [0, 1],
        [1, 0],
        [1, 1],
        [2, 0],
        [2, 1],
    ]
    assert run.outputs["f"].tolist() == [[0, 1, 2], [10, 11, 12]]
    assert harness.compare(ramp, [columns], timed=False).matches
    with pytest.raises(harness.BadInput, match="Did you mean 'columns'"):
        harness.run(ramp, "column")


def test_a_pipeline_typed_at_a_prompt_shows_inline():
    cell = """
import halide as hl, harness
x, kind = hl.Var("x"), hl.Int(16)

@harness.pipeline(size=(8,))
def typed():
    f = hl.Func("f")
    f[x] = hl.cast(kind, x)
    return f

@typed.schedule(lanes=[2, 4])
def vectors(f, lanes):
    f.vectorize(x, lanes)

run = harness.run(typed, "vectors,lanes=4")
print(run.figures.vector_width, run.figures.funcs["f"].type, run._repr_html_()[:80])
page = harness.compare(typed, timed=False)._repr_html_()
print("<td>vectors,lanes=2</td>" in page, "data:image/gif" in page)
"""
    printed = subprocess.run(
        [sys.executable, "-c", cell], stdout=subprocess.PIPE, text=True, check=True
    ).stdout
    assert printed.startswith("4 int16 <img") and printed.endswith("True True\n")


def test_an_object_that_cannot_travel_is_explained():
    outside = hl.RDom([(0, 2)])
    with pytest.raises(harness.BadInput, match="inside the pipeline function"):
        harness.run(harness.pipeline(size=(2,))(lambda: outside))
