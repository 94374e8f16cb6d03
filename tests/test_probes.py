"""What the rewritten pipeline says outright: evaluations, stages, masks and starting values."""

import halide as hl
import msgspec
import numpy as np
import pytest
from raw_traces import raw_trace

import harness
from harness.cli.main import execute
from harness.trace import runs


def test_an_inlined_func_is_measured():
    own = harness.run("blur", "inlined").figures.funcs["blur_x"]
    assert (own.calls, own.points, own.recomputed, own.stores) == (768, 288, 480, None)
    assert own.bounds == [(0, 15), (0, 17)]


def test_a_specialization_takes_calls_away(run):
    body = """
        fast = hl.Param(hl.Bool(), "fast", True)
        f[x], g[x] = x * x, x * 3
        h[x] = hl.select(fast, f[x], g[x] + g[x + 1])
        h.specialize(fast)
        return h
    """
    funcs = run((8,), body).figures.funcs
    assert (funcs["f"].calls, funcs["g"].calls) == (8, 0)


@pytest.mark.parametrize(
    ("condition", "stores", "remarks"), [("x < 2", 2, 0), ("flags[x] > 0", 8, 1)]
)
def test_a_stage_is_skipped_behind_an_inlined_func(run, condition, stores, remarks):
    body = f"""
        flags = hl.Buffer(np.int32([1, 1, 0, 0, 0, 0, 0, 0]), name="flags")
        f[x] = x * x
        g[x] = f[x] + 1
        h[x] = hl.select({condition}, g[x], 0)
        f.compute_at(h, x)
        return h
    """
    figures = run((8,), body).figures
    assert (figures.funcs["f"].stores, figures.funcs["g"].calls) == (stores, 8)
    assert sum("stops the skipping" in each for each in figures.remarks) == remarks


@pytest.mark.parametrize("read", ["f", "g"])
def test_a_select_still_narrows_what_is_computed(run, read):
    body = f"""
        f[x, y] = x
        f[x, y] += y
        g[x, y] = f[x, y] + 1
        h[x, y] = hl.select(y < 2, {read}[x, y], 0)
        f.compute_root()
        return h
    """
    assert run((8, 10), body).figures.funcs["f"].points == 8 * 2


def test_an_interleaved_inlined_func_keeps_its_values(run):
    body = """
        f[x] = x
        g[x] = f[x] + 1
        h[x] = hl.select(x % 2 == 0, g[x / 2], 0)
        f.compute_root()
        return h
    """
    trace = run((8,), body).trace
    assert next(func for func in trace.funcs if func.name == "g").value_ranges == [(1, 4)]


def test_a_select_that_is_inlined_twice_into_a_vector(run):
    body = """
        f[x, y] = x
        f[x, y] += y
        g[x, y] = hl.select(x % 2 == 0, f[x, y], 0)
        h[x, y] = g[x, y] + g[x, y + 1]
        f.compute_root()
        h.vectorize(x, 4)
        return h
    """
    assert run((8, 2), body).figures.funcs["g"].calls == 32


def test_a_long_inlined_chain(run):
    body = """
        chain = [f, *(hl.Func() for _ in range(24))]
        f[x] = x * x
        for before, after in zip(chain, chain[1:]): after[x] = before[x] + before[x + 1]
        return chain[-1]
    """
    figures = run((4,), body).figures
    assert [figures.funcs[name].calls for name in ("f", "chain_1", "chain_23")] == [100, 96, 8]


def test_each_store_knows_its_stage(run):
    body = """
        f[x] = 5
        f[x] = 5
        f[x] = 5
        f.update(0).vectorize(x, 2), f.update(1).unscheduled()
        return f
    """
    traced = run((4,), body)
    assert traced.trace.func("f").stage_stores == [4, 4, 4]
    assert (traced.figures.updates, traced.figures.recomputed) == (8, 0)


@pytest.mark.parametrize(("loop", "share"), [("r.x", 4 / 8), ("x, 4", 32 / 36)])
def test_an_atomic_vector_is_a_vector(run, loop, share):
    """A vector along `r.x` is added up first, and stored once."""
    body = f"""
        r = hl.RDom([(0, 8)])
        f[x] = 0
        f[x] += r.x + x
        f.update().atomic().vectorize({loop})
        return f
    """
    traced = run((4,), body)
    assert (traced.figures.vector_share, traced.figures.remarks) == (share, [])
    assert traced.trace.stores("f").values.max() == traced.outputs["f"].max() == 52


def test_a_predicated_tail_of_one_lane_is_one_lane(run):
    body = """
        f[x, y] = x
        f.tile(x, y, xo, yo, xi, yi, 5, 2, hl.TailStrategy.GuardWithIf)
        f.split(xi, xi, c, 4, hl.TailStrategy.PredicateStores).vectorize(c).reorder(c, yi, xi)
        return f
    """
    figures = run((10, 2), body).figures
    assert (figures.stores, figures.recomputed, figures.vector_share) == (20, 0, 0.8)


def test_the_first_nan_is_followed_through_inlined_funcs(run):
    body = """
        values = hl.Buffer(np.float32([4, 1, 0, 9, 4]), name="values")
        f[x] = values[x] - 1
        g[x] = hl.sqrt(f[x] * f[x + 1])
        h[x] = hl.u8(g[x] + values[x])
        return h
    """
    first = run((4,), body).figures.first_nonfinite
    assert (first.func, first.coordinates) == ("g", [2])
    assert sorted((each.func, *each.coordinates, each.value) for each in first.loads) == [
        ("f", 2, -1),
        ("f", 3, 8),
    ]


@pytest.mark.parametrize("tail", ["RoundUp", "ShiftInwards"])
def test_what_only_a_tail_computes_is_no_first_nan_and_stretches_no_range(run, tail):
    body = f"""
        f[x] = hl.select(x % 2 == 0, hl.sqrt(x * (4 - x)), hl.f32(x * x))
        g[x] = f[x] + 1
        h[x] = g[x]
        g.compute_root().vectorize(x, 8, hl.TailStrategy.{tail})
        return h
    """
    traced = run((5,), body)
    assert np.isnan(traced.trace.stores("f").values).any()
    assert traced.figures.first_nonfinite is None
    assert traced.trace.func("f").value_ranges == [(0, 9)]


SOFTMAX = """
    r = hl.RDom([(0, 4)])
    f[x] = hl.select(x == 0, -np.inf, hl.f32(x))
    g[x] = hl.exp(f[x] - hl.maximum(f[r.x]))
    h[x] = g[x] / hl.f32(%s)
    return h
"""


def test_an_infinity_that_the_algorithm_spells_out_is_no_fault(run):
    assert run((4,), SOFTMAX % "2").figures.first_nonfinite is None
    first = run((4,), SOFTMAX % "x - 2").figures.first_nonfinite
    assert (first.func, first.coordinates, first.value) == ("h", [2], "inf")


def test_a_trace_from_halide_alone_claims_nothing_that_it_cannot_see(read):
    script = """
        f[x] = hl.sin(x)
        g[x] = hl.maximum(f[x + hl.RDom([(0, 3)]).x])
        g.realize([4])
    """
    figures = read(raw_trace(script))[0].figures
    assert (figures.recomputed, figures.recompute_ratio, figures.first_nonfinite) == (None,) * 3
    assert "No value is computed twice." not in figures.findings
    with pytest.raises(harness.BadInput, match="Prints that share"):
        read(b"a long line that a program prints as it starts\n" + raw_trace(script, "binary"))


@pytest.mark.parametrize("encoding", ["binary", "text"])
def test_figures_are_the_same_at_any_size_of_block(
    pipeline_file, tmp_path, monkeypatch, capfdbinary, encoding
):
    path = pipeline_file("""
        @harness.pipeline(size=(21, 12))
        def mine():
            e, f, g, h, k = hl.funcs("e f g h k")
            k[x, y] = hl.f32(x * y)
            e[x, y] = hl.sqrt(40 - k[x, y])
            f[x, y] = e[x, y], e[x + 1, y] + k[x, y]
            g[x, y] = f[x, y][0] + f[x, y + 1][1]
            g[x, y] += g[x, y] * 2
            h[x, y] = g[x, y] + g[x, y + 1]
            h.vectorize(x, 8, hl.TailStrategy.PredicateStores).parallel(y)
            g.compute_at(h, y), k.compute_at(h, y).memoize()
            f.compute_at(h, y).vectorize(x, 4, hl.TailStrategy.PredicateLoads)
            return h
    """)
    execute(["trace", str(path), "--encoding", encoding])
    (tmp_path / "trace").write_bytes(capfdbinary.readouterr().out)
    readings = []
    for size in (1 << 20, 9001, 10_000, 33_333):
        monkeypatch.setattr(runs, "BLOCK_BYTES", size)
        (loaded,) = harness.load(tmp_path / "trace")
        readings.append((len([*loaded.trace.rows]), msgspec.to_builtins(loaded.figures)))
    assert readings[0][0] == 1 < readings[-1][0] < readings[1][0]
    assert readings[0][1]["first_nonfinite"]["loads"]
    assert all(figures == readings[0][1] for _, figures in readings)


def test_a_func_or_a_pipeline_runs_as_it_stands():
    x, y = hl.vars("x y")
    pixels = np.arange(4 * 9 * 3, dtype=np.uint8).reshape(4, 9, 3).transpose(2, 0, 1)
    src, gain = hl.ImageParam(hl.UInt(8), 3, "src"), hl.Param(hl.Float(32), "gain", 0.123456789)
    src.dim(0).set_stride(3).dim(2).set_stride(1)
    src.dim(1).set_stride(src.dim(1).stride() / 3 * 3)
    src.set(hl.Buffer(pixels))
    green, out = hl.Func("green"), hl.Func("out")
    green[x, y] = src[x, y, 1] * gain
    out[x, y] = green[x, y] + green[x + 1, y]
    out.specialize(out.output_buffer().width() > 4).vectorize(x, 4)

    traced = harness.run(out, size=(8, 4))
    np.testing.assert_array_equal(traced.outputs["out"], out.realize([8, 4]))
    assert (traced.figures.funcs["green"].calls, traced.figures.vector_width) == (64, 4)
    assert harness.run(hl.Pipeline(out), size=(4, 4)).figures.vector_width == 1
    with pytest.raises(harness.BadInput, match="not a pipeline"):
        harness.run(hl.Func("undefined"))


@pytest.mark.parametrize(
    ("schedule", "caption"), [("f.compute_root()", "schedules itself"), ("", "everything inlined")]
)
def test_the_caption_of_a_pipeline_with_no_schedule_function(run, schedule, caption):
    code = run((4,), f"f[x] = x \n g[x] = f[x] \n {schedule} \n return g").trace.code
    assert (caption in code.caption, code.source) == (True, schedule)
