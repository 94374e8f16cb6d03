"""Generators as they are, and autoschedulers."""

import re

import numpy as np
import pytest

import harness
from harness.jobs.kinds import TraceJob
from harness.runs.tracing import trace_variant
from harness.runs.variants import find_variants
from harness.spec.request import Request, Setup
from harness.workers.pool import Workers

GENERATOR = """
    @hl.generator(name="brighten")
    class Brighten:
        lanes = hl.GeneratorParam(4)
        gain = hl.InputScalar(hl.Float(32))
        src = hl.InputBuffer(hl.UInt(8), 3)
        out = hl.OutputBuffer(hl.Float(32), 3)

        def generate(self):
            self.gain.set_estimate(2.0)
            self.src.dim(0).set_stride(3).dim(2).set_stride(1).set_bounds(0, 3)
            scaled = hl.Func("scaled")
            scaled[x, y, c] = self.src[x, y, c] * self.gain
            self.out[x, y, c] = scaled[x - 1, y, c] + scaled[x + 1, y, c]
            if not self.using_autoscheduler():
                self.out.vectorize(x, self.lanes)

    @hl.generator(name="clamped")
    class Clamped:
        src = hl.InputBuffer(hl.Int(32), 2)
        out = hl.OutputBuffer(hl.Int(32), 2)

        def generate(self):
            self.out[x, y] = hl.BoundaryConditions.repeat_edge(self.src)[x - 2, y]
"""


def test_params_and_inputs_are_made_for_a_generator(viz, pipeline_file):
    path = pipeline_file(GENERATOR)
    (run,) = viz.runs(
        "run", f"{path}:brighten", "--param", "lanes=8", "--size", "8x4", "--format", "png"
    )
    assert (run["size"], run["vector_width"]) == ([8, 4, 3], 8)
    assert run["funcs"]["src"]["bounds"] == [[-1, 8], [0, 3], [0, 2]]
    assert run["remarks"] == ["It runs with gain=2.0. Set others with --param."]
    assert (
        "takes float32 values"
        in viz("stats", f"{path}:Brighten", "--param", "gain=big", status=2).err
    )
    assert "Did you mean 'brighten'" in viz("stats", f"{path}:brighter", status=2).err


def test_a_type_that_is_left_open_is_asked_for(viz, pipeline_file):
    path = pipeline_file(GENERATOR.replace("InputBuffer(hl.Int(32)", "InputBuffer(None"))
    assert "--param src.type=uint8" in viz("stats", f"{path}:clamped", status=3).err
    viz("stats", f"{path}:clamped", "--param", "src.type=int32")


def test_a_given_input_and_scalar_reach_the_generator(pipeline_file):
    picture = np.full((3, 4, 8), 10, np.uint8)
    run = harness.run(
        f"{pipeline_file(GENERATOR)}:brighten",
        size=(8, 4),
        params={"gain": "0.5"},
        inputs={"src": picture},
    )
    assert (run.outputs["out"] == 10).all()


def test_an_input_under_a_boundary_condition_has_the_outputs_size(pipeline_file):
    values = np.arange(20, dtype=np.int32).reshape(4, 5)
    run = harness.run(f"{pipeline_file(GENERATOR)}:clamped", size=(5, 4), inputs={"src": values})
    assert (run.outputs["out"] == values[:, [0, 0, 0, 1, 2]]).all()


@pytest.mark.parametrize("name", ["Mullapudi2016", "Adams2019", "Li2018"])
def test_autoschedulers_are_schedules_like_any_other(name, pipeline_file):
    automatic = harness.run("blur", f"auto:{name}", size=(32, 32))
    assert "blur_y" in automatic.trace.code.source and "get_func" not in automatic.trace.code.source
    assert automatic.figures.funcs["blur_y"].points == 1024
    generated = harness.run(f"{pipeline_file(GENERATOR)}:brighten", f"auto:{name}", size=(32, 32))
    assert generated.outputs["out"].shape == (3, 32, 32)
    assert generated.figures.complete


def test_a_generator_that_is_declared_with_no_schedule_keeps_its_size(pipeline_file):
    path = pipeline_file(GENERATOR + "    sized = harness.pipeline(Clamped, size=(5, 7))")
    assert harness.run(f"{path}:clamped").figures.size == [5, 7]


def test_where_the_output_is_one_value_the_size_is_the_inputs(viz, pipeline_file):
    path = pipeline_file("""
        @hl.generator(name="total")
        class Total:
            src = hl.InputBuffer(hl.Int(32), 2)
            out = hl.OutputBuffer(hl.Int(32), 0)

            def generate(self):
                self.src.set_estimates([(0, 64), (0, 48)])
                r = hl.RDom([(0, self.src.width()), (0, self.src.height())])
                self.out[()] = hl.sum(self.src[r.x, r.y])
    """)
    (run,) = viz.runs("stats", path, "--real")
    assert (run["size"], run["funcs"]["src"]["loads"]) == ([32, 32], 32 * 32)
    assert any("is held whole, 4 B on the stack" in each for each in run["findings"])
    assert (run["real"]["size"], run["real"]["funcs"]["src"]["loads"]) == ([64, 48], 64 * 48)
    values = np.arange(20, dtype=np.int32).reshape(4, 5)
    assert harness.run(path, size=(5, 4), inputs={"src": values}).outputs["out"] == 190
    assert "input of total has 2 dimensions" in viz("stats", path, "--size", "8", status=2).err
    viz("accept", path)
    viz("check")


def test_an_input_may_be_constrained_to_another_or_to_a_scalar(pipeline_file):
    path = pipeline_file("""
        @hl.generator(name="product")
        class Product:
            column = hl.InputBuffer(hl.Int(32), 1)
            matrix = hl.InputBuffer(hl.Int(32), 2)
            taps = hl.InputBuffer(hl.Int(32), 1)
            count = hl.InputScalar(hl.Int(32))
            out = hl.OutputBuffer(hl.Int(32), 1)

            def generate(self):
                self.column.dim(0).set_bounds(0, self.matrix.height())
                self.taps.dim(0).set_bounds(0, self.count)
                r = hl.RDom([(0, self.matrix.height())])
                self.out[x] = hl.sum(self.matrix[x, r] * self.column[r]) + self.taps[self.count - 2]
    """)
    matrix, column = np.arange(24).reshape(3, 8), np.array([1, 2, 3])
    inputs = {"matrix": matrix, "column": column, "taps": np.array([5, 6])}
    run = harness.run(path, size=(8,), params={"count": 2}, inputs=inputs)
    assert (run.outputs["out"] == column @ matrix + 5).all()


@pytest.mark.parametrize(
    "constraint",
    [
        "dim(2).set_stride(1).set_bounds(0, 1)",
        "dim(1).set_stride(each.dim(1).stride() // 64 * 64)",
        "dim(2).set_stride(each.dim(1).stride() * each.dim(1).extent())",
        "set_host_alignment(4096)",
    ],
)
@pytest.mark.parametrize("reach", [0, 1])
def test_inputs_and_outputs_are_laid_out_as_demanded(pipeline_file, constraint, reach):
    path = pipeline_file(f"""
        @harness.pipeline(size=(5, 4, 1))
        def copied():
            src, out = hl.ImageParam(hl.Int(32), 3, "src"), hl.Func("out")
            out[x, y, c] = src[x, y, c] + src[x + {reach}, y, c]
            for each in (src, out.output_buffer()):
                each.{constraint}
            return out
    """)
    values = np.arange(4 * (5 + reach)).reshape(1, 4, -1)
    run = harness.run(path, inputs={"src": values})
    np.testing.assert_array_equal(run.outputs["out"], values[..., :5] + values[..., reach:])


def test_the_schedule_shown_is_the_statements_that_ran(pipeline_file):
    assert harness.run("dilate", "parallel").trace.code.source.splitlines() == [
        "vectorize = True",
        "strip = 4",
        "dilated.split(y, y, yi, self.strip).parallel(y)",
        "tallest.compute_at(dilated, row)",
        "tallest.vectorize(x, lanes)",
        "dilated.vectorize(x, lanes)",
    ]
    path = pipeline_file("""
        @harness.pipeline(size=(8,))
        def mine(*, wide=False):
            f = hl.Func("f")
            f[x] = x
            if wide:
                f.vectorize(
                    x, 4
                )
            else:
                f.unroll(x, 2)
            return f
    """)
    narrow, wide = (harness.run(path, params={"wide": each}) for each in (False, True))
    assert narrow.trace.code.source == "f.unroll(x, 2)"
    assert wide.trace.code.source.split() == ["f.vectorize(", "x,", "4", ")"]


def test_an_autoscheduler_runs_once_and_for_the_real_size(viz, pipeline_file):
    path = pipeline_file("""
        @harness.pipeline(size=(16, 16), output_size=(4,), time_size=(256, 64))
        def mine(width, height):
            src = harness.image("src", hl.Int(32), (width, height))
            r = hl.RDom([(0, width), (0, height)])
            total = hl.Func()
            total[x] = 0
            total[x] += src[r.x, r.y] * x
            return total

        @mine.schedule
        def plain():
            pass
    """)
    compared = viz(
        "compare", path, "-s", "plain", "-s", "auto:Li2018", "--no-time", "--format", "png", "-v"
    )
    assert compared.err.count("Started: AutoscheduleJob") == 1
    # Li2018 splits each RVar by about the root of its extent: 16 for 256, and 8 for 16.
    drawn, real = (harness.run(path, "auto:Li2018", size=size) for size in [None, (256, 64)])
    for each in (drawn, real):
        assert re.search(r"split\(r\.x, \w+, \w+, 16\).*rfactor", each.trace.code.source, re.S)


def test_a_schedule_that_is_guarded_to_fit_is_also_bounded_to_fit(pipeline_file):
    path = pipeline_file("""
        @harness.pipeline(size=(512, 512))
        def fixed():
            f = hl.Func("f")
            f[x, y] = x + y
            f.output_buffer().dim(0).set_bounds(0, 512).dim(1).set_bounds(0, 512)
            return f
    """)
    with Workers() as workers:
        (variant,) = find_variants(workers, path, Request(schedules=("auto:Li2018",)))
        run = trace_variant(workers, TraceJob(variant, Request(), Setup("real", (4, 4), True)))
    assert any("guarded or cut to fit" in remark for remark in run.figures.remarks)
    assert run.figures.stores == 16


def test_an_autoscheduler_is_compared_with_a_pipeline_that_schedules_itself(pipeline_file):
    """Its own bound rounds the real size down, and the autoscheduler's schedule has none."""
    path = pipeline_file("""
        @harness.pipeline(size=(16, 16), time_size=(64, 40))
        def strips():
            f, g = hl.funcs("f g")
            g[x, y] = x * y
            f[x, y] = g[x, y] + g[x, y + 1]
            g.compute_root()
            return f.bound(y, 0, f.output_buffer().height() / 16 * 16)
    """)
    comparison = harness.compare(path, ["default", "auto:Mullapudi2016"])
    assert comparison.matches
    assert [each.timing.size for each in comparison.runs] == [[64, 32]] * 2
    assert [each.real.funcs["f"].stores for each in comparison.runs] == [64 * 32] * 2
    untimed = harness.compare(path, timed=False, time_size=(64, 40))
    assert untimed.runs[0].real is None and "bounds f to 64×32" in untimed.remarks[0]


HALVING = """
    @hl.generator(name="halving")
    class Halving:
        src = hl.InputBuffer(hl.UInt(8), 2)
        gain = hl.InputScalar(hl.UInt(8))
        full = hl.OutputBuffer(hl.UInt(8), 2)
        half = hl.OutputBuffer(hl.UInt(8), 2)

        def generate(g):
            g.full[x, y] = g.src[x, y] * g.gain
            g.half[x, y] = g.src[2 * x, 2 * y]
            if g.using_autoscheduler():
                g.gain.set_estimate(3)
                for each, width in ((g.src, 640), (g.full, 640), (g.half, 320)):
                    each.set_estimates([(0, width), (0, width // 4)])
"""


def test_estimates_hold_for_every_schedule_and_give_each_output_its_size(pipeline_file):
    comparison = harness.compare(pipeline_file(HALVING), ["default", "auto:Li2018"], timed=False)
    assert comparison.matches
    own = comparison["default"]
    assert [own.real.funcs[name].points for name in ("src", "full", "half")] == [
        *[640 * 160] * 2,
        320 * 80,
    ]
    assert own.figures.funcs["full"].points == 4 * own.figures.funcs["half"].points


def test_an_autoschedulers_tasks_are_cut_to_the_picture_and_get_no_fix(viz, pipeline_file):
    path = pipeline_file("""
        @harness.pipeline(size=(64, 32, 3), time_size=(1024, 1024, 3))
        def chain():
            f, g = hl.funcs("f g")
            g[x, y, c] = x * y + c
            f[x, y, c] = g[x, y, c] + g[x + 1, y, c] + g[x, y + 1, c]
            return f
    """)
    (run,) = viz.runs("stats", path, "-s", "auto:Li2018", "--size", "64x32x3")
    assert run["funcs"]["g"]["storage"] == [65, 33, 3] and run["parallel_tasks"] > 8
    assert not any(each["suggestions"] for each in run["diagnoses"])


def test_a_search_is_kept_until_what_the_autoscheduler_sees_changes(
    pipeline_file, tmp_path, monkeypatch
):
    source = """
        @harness.pipeline
        def mine():
            src, f, g = hl.ImageParam(hl.Float(32), 2, "src"), *hl.funcs("f g")
            g[x, y] = hl.sqrt(src[x, y] + {offset})
            f[x, y] = g[x, y] + g[x, y + 1]
            return f

        @mine.schedule
        def own(f):
            f.vectorize(x, {lanes})
    """
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def plan(offset=1, lanes=4, **options):
        path = pipeline_file(source.format(offset=offset, lanes=lanes))
        request = Request(schedules=("auto:Mullapudi2016",), **options)
        with Workers() as workers:
            (variant,) = find_variants(workers, path, request)
            return workers.run(TraceJob(variant, request).autoscheduling).result

    def kept():
        return {each: each.stat().st_ino for each in tmp_path.glob("cache/*/autoscheduled/*")}

    first = plan()
    (file,) = written = kept()
    assert first.directives and plan(lanes=8) == first and kept() == written
    file.write_bytes(file.read_bytes()[:100])
    assert plan() == first and file.stat().st_size > 100
    plan(offset=2)
    plan(time_size=(64, 64))
    plan(input_sizes={"src": (2048, 2048)})
    plan(target="arm-64-linux")
    monkeypatch.setenv("HL_NUM_PASSES", "1")
    plan()
    assert len(kept()) == 6
    monkeypatch.delenv("HL_NUM_PASSES")
    file.unlink()
    file.mkdir()  # It can be neither read nor replaced.
    assert plan() == first
