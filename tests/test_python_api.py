"""Pipelines handed over as objects, and results shown in a notebook."""

import subprocess
import sys

import halide as hl
import numpy as np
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


def test_a_cell_that_runs_again_may_turn_a_reschedule_into_a_schedule():
    @harness.pipeline(size=(8,))
    def ramp():
        f, x = hl.Func("f"), hl.Var("x")
        f[x] = x
        return f.vectorize(x, 4)

    def plain(f):
        pass

    ramp.reschedule(plain)
    assert harness.run(ramp).figures.vector_width == 1
    ramp.schedule(plain)
    assert harness.run(ramp).figures.vector_width == 4


def test_a_reschedule_gets_the_inputs_themselves(pipeline_file):
    path = pipeline_file("""
        @harness.pipeline(size=(8,))
        def mine(width):
            out = hl.Func("out")
            out[x] = harness.image("src", hl.Int(32), (width,))[x]
            return out.unroll(x, 2)

        @mine.reschedule
        def staged(out, src):
            out.specialize(src.width() > 4).vectorize(x, 4)
            src.in_().compute_root()
    """)
    figures = harness.run(path, "staged").figures
    assert (figures.funcs["out"].vector_width, figures.stores) == (4, 16)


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


def test_unnamed_vars_from_a_prompt_stay_apart_from_the_workers_own():
    cell = """
import halide as hl, harness
x, y = hl.Var(), hl.Var()

@harness.pipeline(size=(8, 4))
def typed():
    f = hl.Func("f")
    f[x, y] = x + y
    return f.vectorize(x, 4).unroll(y, 2)

print(harness.run(typed).outputs["f"].sum())
"""
    assert subprocess.check_output([sys.executable, "-c", cell]) == b"160\n"


def test_a_built_pipeline_keeps_a_stride_that_was_set_free():
    values = np.arange(24, dtype=np.int32).reshape(3, 8)[:, ::2]
    src, doubled = hl.ImageParam(hl.Int(32), 2, "strided"), hl.Func("doubled")
    src.dim(0).set_stride(hl.Expr())
    buffer = hl.Buffer(values)
    src.set(buffer)
    doubled[x, y] = 2 * src[x, y]
    assert (harness.run(doubled, size=(4, 3)).outputs["doubled"] == 2 * values).all()


def test_an_object_that_cannot_travel_is_explained():
    outside = hl.RDom([(0, 2)])
    with pytest.raises(harness.BadInput, match="inside the pipeline function"):
        harness.run(harness.pipeline(size=(2,))(lambda: outside))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 4}, "4 is not a size"),
        ({"size": "4x4"}, "is not a size"),
        ({"size": (2.5, 2)}, "is not a size"),
        ({"time_size": (4, -4)}, "is not a size"),
        ({"sweeps": {"n": []}}, "The sweep of n needs a list"),
        ({"sweeps": {"n": "48"}}, "The sweep of n needs a list"),
        ({"schedules": "column"}, "named 'column'"),
        ({"schedules": [4]}, "4 is not a schedule"),
        ({"pipeline": []}, "at least one pipeline"),
    ],
)
def test_a_bad_argument_is_named(options, message):
    with pytest.raises(harness.BadInput, match=message):
        harness.compare(**{"pipeline": ramp} | options)
