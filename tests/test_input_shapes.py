"""The shape that an input gets when nothing is bound to it."""

import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import harness


@pytest.fixture
def generator(pipeline_file):
    def write(*statements, dimensions=2):
        body = "\n                ".join(statements)
        return pipeline_file(f"""
        @hl.generator(name="mine")
        class Mine:
            src = hl.InputBuffer(hl.Float(32), 2)
            taps = hl.InputBuffer(hl.Float(32), 1)
            out = hl.OutputBuffer(hl.Float(32), {dimensions})

            def generate(g):
                src, taps, out = g.src, g.taps, g.out
                edge = hl.BoundaryConditions.repeat_edge(src)
                {body}
        """)

    return write


def shape(run, name="src"):
    return run.trace.func(name).buffer.extents


MIRROR = "hl.BoundaryConditions.mirror_image(src)"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("edge[x - 9, y] + edge[x + 9, y]", [12, 8]),
        ("edge[2 * x, y // 2]", [24, 4]),
        (f"{MIRROR}[2 * x - 1, y] + {MIRROR}[2 * x + 2, y]", [24, 8]),
        ("edge[hl.cast(hl.Int(32), hl.floor((x + 0.5) / 0.25)), y]", [48, 8]),
        ("src[y, src.height() - 1 - x]", [8, 12]),
        ("hl.sum(edge[r.x + 1, r.y])", [21, 5]),
        ("edge[x + 100, y]", [112, 8]),
        ("edge[hl.u8(edge[x, y]) >> hl.u8(taps[0]), y]", [12, 8]),
        ("hl.sum(src[x + hl.RDom([(0, src.width() // 4096)]).x, y])", [12, 8]),
        ("edge[x + hl.cast(hl.Int(32), edge[x, y]), y]", [12, 8]),
    ],
)
def test_an_input_has_the_shape_that_is_read(generator, value, expected):
    path = generator(
        "r = hl.RDom([(0, 20), (0, 5)])",
        f"out[x, y] = {value}",
        "out.vectorize(x, 8, hl.TailStrategy.GuardWithIf)",
    )
    assert shape(harness.run(path, size=(12, 8))) == expected


def test_any_of_the_outputs_may_have_the_estimates(viz, pipeline_file):
    path = pipeline_file("""
        @harness.pipeline
        def both():
            first, second = hl.funcs("first second")
            first[x, y], second[x, y] = x, y
            return first.set_estimates([(0, 64), (0, 48)]), second
    """)
    assert viz.runs("stats", path, "--real")[0]["real"]["full_size"] == [64, 48]


def test_estimates_follow_the_axis_that_reads_them(generator):
    path = generator(
        "out[x, y] = src[y, src.height() - 1 - x]",
        "src.set_estimates([(0, 480), (0, 640)])",
        "out.set_estimates([(0, 640), (0, 480)])",
    )
    assert shape(harness.run(path, size=(12, 8))) == [8, 12]


def test_an_array_keeps_its_shape_and_starts_where_the_reads_do(generator):
    path = generator(
        "r = hl.RDom([(-1, 3)])", "out[x, y] = hl.sum(taps[r.x] * edge[2 * x + r.x, y])"
    )
    src, taps = np.arange(27).reshape(3, 9), np.array([1, 10, 100])
    run = harness.run(path, size=(5, 3), inputs={"src": src, "taps": taps})
    padded = np.pad(src, ((0, 0), (1, 1)), "edge")
    assert_array_equal(
        run.outputs["out"], sum(taps[k] * padded[:, k : k + 9 : 2] for k in range(3))
    )
    with pytest.raises(harness.BadInput, match="taps is given as 2, and the size 5×3 needs 3"):
        harness.run(path, size=(5, 3), inputs={"taps": taps[:2]})


def test_input_size_shapes_what_is_free_and_a_baseline_keeps_it(generator, viz, tmp_path):
    path = generator(
        "r = hl.RDom([(0, src.height())])", "out[x] = hl.sum(src[x, r.x])", dimensions=1
    )
    (guessed,) = viz.runs("stats", path)
    assert guessed["remarks"] == [
        "Nothing says how large src is, so it is 32×3. Set that with --input-size src=SIZE."
    ]
    options = "--time-size", "256", "--input-size", "src=256x40"
    (run,) = viz.runs("stats", path, "--real", *options)
    assert (run["funcs"]["src"]["loads"], run["remarks"]) == (32 * 40, [])
    assert run["real"]["funcs"]["src"]["loads"] == 256 * 40
    viz("accept", path, "--baselines", "kept", *options)
    (baseline,) = (tmp_path / "kept").rglob("default.json")
    assert json.loads(baseline.read_text())["given_input_sizes"] == {"src": [256, 40]}
    viz("check", "--baselines", "kept")
    assert "has 2 dimensions" in viz("stats", path, "--input-size", "8", status=2).err
    assert "src" in viz("stats", path, "--input-size", "scr=8x8", status=2).err


def test_a_size_stays_within_the_bounds_of_a_producer(generator, viz):
    path = generator(
        "f = hl.Func('f')",
        "f[x, y] = src[x, y]",
        "out[x, y] = f[x, 2 * y + 1]",
        "f.compute_root().bound(y, 0, 18)",
    )
    assert harness.run(path).figures.size == [32, 9]
    assert "at most --size 16x9" in viz("stats", path, "--size", "16x16", status=3).err


def test_sample_values_are_not_blamed_for_a_stage_that_is_empty_at_this_size(run):
    body = """
        src = harness.image("src", hl.Int(32), (32, 4))
        f[x, y] = src[x, y]
        f[x, y] += hl.RDom([(0, src.width() % 8)]).x
        return f
    """
    remark = "At this size and with these parameters, f.update(0) never ran."
    assert run((32, 4), body).figures.remarks == [remark]


def test_sample_values_that_leave_work_undone_or_give_nan_get_a_remark(generator):
    path = generator(
        "r = hl.RDom([(0, 2)])",
        "r.where(taps[r.x] > 5)",
        "out[x, y] = hl.sqrt(hl.cast(hl.Float(32), x - 3))",
        "out[x, y] += src[x, y] + r.x",
    )
    nan, idle = harness.run(path, size=(4, 4)).figures.remarks
    assert nan.startswith("75% of out is NaN.")
    assert idle == (
        "With the sample values, src was never read and out.update(0) never ran. "
        "To give your own, add --input taps=FILE."
    )
    assert harness.run(path, size=(16, 4), inputs={"taps": [9, 0]}).figures.remarks == []


def test_constraints_may_tie_an_input_and_an_output_to_each_other(generator):
    path = generator(
        "out[x, y] = src[x, y] + taps[0]",
        "made = out.output_buffer()",
        "src.dim(1).set_stride(made.dim(1).stride())",
        "made.dim(1).set_stride((src.width() + 15) // 16 * 16)",
    )
    trace = harness.run(path, size=(20, 3)).trace
    assert [trace.func(name).buffer.strides for name in ("src", "out")] == [[1, 32], [1, 32]]


def test_a_func_that_is_scheduled_too_early_gets_a_reason(generator):
    with pytest.raises(harness.PipelineFailed, match="scheduled before it is defined"):
        harness.run(generator("hl.Func().parallel(x)"))


def test_an_output_of_bfloats_keeps_its_padded_rows(run):
    body = """
        f[x, y] = hl.cast(hl.BFloat(16), x + 4 * y)
        f.output_buffer().dim(1).set_stride(8)
        return f
    """
    assert run((3, 2), body).outputs["f"].tolist() == [[0, 1, 2], [4, 5, 6]]
