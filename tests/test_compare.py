"""Schedules against each other."""

import csv
import json
import re

import imageio.v3 as imageio
import numpy as np
import pytest

import harness
from harness.comparison.outputs import differing
from harness.comparison.referee import awkward_sizes
from harness.jobs.kinds import SurveyJob, TraceJob
from harness.runs.tracing import trace_variant
from harness.runs.variants import find_variants
from harness.schedule.directives import Plan
from harness.spec.origin import VariantRef
from harness.spec.request import Request, Setup
from harness.workers.pool import Workers

HISTOGRAM = """
    @harness.pipeline(size=(16,), output_size=(4,), time_size=(32,))
    def counts(length):
        r = hl.RDom([(0, length)])
        bins, doubled = hl.Func("bins"), hl.Func("doubled")
        bins[x] = 0
        bins[r.x / 4 % 4] += 1
        doubled[x] = bins[x] * 2
        bins.compute_root()
        return doubled

    @counts.schedule
    def serial(): pass

    @counts.schedule
    def racy(bins, r):
        bins.update().allow_race_conditions().vectorize(r.x, 4)

    @counts.schedule
    def broken(bins):
        bins.vectorize(y, 2)
"""


def test_the_table_and_the_files(viz, tmp_path):
    schedules = "-s", "inlined", "-s", "tiled_vectorized", "-s", "sliding"
    printed = viz("compare", "blur", *schedules, "--time-size", "64x64", "--format", "png").out
    assert "Every schedule that ran gives inlined's result, at 16×16, 17×19 and 64×64." in printed
    folder = tmp_path / "out/blur/compare"
    rows = list(csv.DictReader((folder / "table.csv").read_text().splitlines()))
    ratios = [float(row["recompute_ratio"]) for row in rows]
    points = 64 * 66 + 64 * 64
    assert ratios == pytest.approx([4 * 64 * 64 / points, (64 * 80 + 64 * 64) / points, 1])
    assert all(float(row["median_seconds"]) > 0 for row in rows)
    markdown = (folder / "table.md").read_text()
    assert "| 8,320 | 0 | **24,960** | **1.00** | 512 B |" in markdown
    assert "| **4,096** | 12,288 | 36,864 | 1.97 | **0 B** |" in markdown
    runs = json.loads((folder / "table.json").read_text())["runs"]
    assert [(run["matches"], run["time"]["size"]) for run in runs] == [(True, [64, 64])] * 3
    assert imageio.imread(folder / "chart.png").shape[1:] == (1280, 3)
    assert [(run["size"], run["real"]["size"]) for run in runs] == [([16, 16], [64, 64])] * 3
    assert printed.startswith(json.loads((folder / "table.json").read_text())["verdict"])
    assert (float(rows[1]["vector_share"]), int(rows[1]["statements"])) == (1, (80 + 64) * 8)


def test_a_race_is_caught_and_a_failure_stops_nothing(viz, pipeline_file, tmp_path):
    path = pipeline_file(HISTOGRAM)
    serial, racy, broken = viz.runs("compare", path, "--no-time", "--format", "png", status=3)
    assert [run["matches"] for run in (serial, racy, broken)] == [True, False, None]
    assert racy["remarks"][0].startswith("bins allows race conditions.")
    assert racy["mismatch"] == {
        "size": [16],
        "output": "doubled",
        "count": 4,
        "total": 4,
        "coordinates": [0],
        "expected": "8",
        "actual": "2",
        "reference": "serial",
        "first_func": "bins",
        "input": "sample",
    }
    assert (tmp_path / "out/counts/compare/difference-racy.png").exists()
    printed = viz(
        "compare", path, "-s", "serial", "-s", "racy", "--no-time", "--format", "png", status=1
    ).out
    assert (
        "The first is doubled(0): 2, not 8. The first Func whose values diverge is bins." in printed
    )


def test_a_fault_that_only_an_awkward_size_shows(pipeline_file):
    path = pipeline_file("""
        @harness.pipeline(size=(8,), time_size=(16,))
        def mine(width, *, whole_vectors=False):
            f, r = hl.Func("f"), hl.RDom([(0, width // 4 * 4 if whole_vectors else width)])
            f[x] = 0
            f[r.x] = 1
            return f

        @mine.schedule(whole_vectors=[False, True])
        def swept(): pass
    """)
    comparison = harness.compare(path, timed=False)
    mismatch = comparison["swept,whole_vectors=True"].mismatch
    assert (comparison.matches, mismatch.size, mismatch.count, mismatch.first_func) == (
        False,
        [11],
        3,
        "f",
    )


def test_fixed_inputs_are_compared_and_timed_at_sizes_they_allow(pipeline_file):
    path = pipeline_file("""
        @harness.pipeline(size=(8, 8))
        def mine():
            f = hl.Func("f")
            f[x, y] = hl.Buffer(np.ones((8, 8), np.float32))[x, y]
            return f
    """)
    comparison = harness.compare(path)
    assert (comparison.sizes, comparison["default"].timing.size) == ([[8, 8], [7, 5]], [8, 8])
    assert "timed at the traced size" in comparison.remarks[0]


@pytest.mark.parametrize(
    ("expected", "actual", "tolerance", "differs"),
    [
        (np.float32([1, np.nan, np.inf]), [1.000001, np.nan, np.inf], None, [0, 0, 0]),
        (np.float32([1, np.nan, np.inf]), [1.001, 0, -np.inf], None, [1, 1, 1]),
        (np.float32([1, 1e-9, 1]), [1.001, 0, np.nan], 1e-2, [0, 0, 1]),
        (np.float32([1, 1e9, 1]), [1.01, 1e9, 1], None, [1, 0, 0]),
        (np.int64([2**62]), [2**62 + 1], 1e-2, [1]),
    ],
)
def test_what_counts_as_the_same_result(expected, actual, tolerance, differs):
    assert differing(expected, np.array(actual, expected.dtype), tolerance).tolist() == differs


def test_awkward_sizes_leave_channels_alone():
    assert awkward_sizes((16, 16, 3)) == [(17, 19, 3), (13, 11, 3)]
    assert awkward_sizes((3, 8, 8)) == [(3, 11, 13), (3, 7, 5)]


def test_fused_multiplies_are_no_difference_and_warnings_come_once(viz, pipeline_file):
    path = pipeline_file("""
        @harness.pipeline(size=(16,), time_size=(32,))
        def mine():
            a, square, f = hl.funcs("a square f")
            a[x] = 0.1 * x + hl.f32(0.7)
            square[x] = a[x] * a[x]
            f[x] = square[x] - hl.floor(square[x] * 1024) / 1024
            return f

        @mine.schedule
        def fused(): pass

        @mine.schedule
        def stored(square): square.compute_root()
    """)
    result = viz("compare", path, "--no-time", "--format", "png", "--tolerance", "0")
    assert result.err.count("Warning") == 1


def test_a_func_that_every_schedule_inlines_still_counts(pipeline_file):
    path = pipeline_file("""
        @harness.pipeline(size=(8,), time_size=(16,))
        def mine():
            f, g = hl.funcs("f g")
            f[x] = x * x
            g[x] = f[x] + f[x + 1]
            return g
    """)
    (run,) = harness.compare(path, timed=False).as_json()["runs"]
    assert run["compared_recompute_ratio"] == pytest.approx((16 + 8) / (9 + 8))


def test_a_schedule_that_refuses_a_size_hides_no_fault_there(viz, pipeline_file):
    path = pipeline_file("""
        @harness.pipeline(size=(8,), time_size=(16,))
        def mine(width, *, limit=100):
            f = hl.Func("f")
            f[x] = hl.min(x, limit)
            return f

        @mine.schedule
        def fixed(f): f.bound(x, 0, 8)

        @mine.schedule(limit=[100, 20, 8])
        def free(): pass
    """)
    comparison = harness.compare(path, timed=False)
    assert [each.matches for each in comparison.runs] == [True, True, True, False]
    assert "free,limit=8 differs from free,limit=100. At 11," in comparison.summary[1]
    agreeing = harness.compare(path, ["fixed", "free,limit=100"], timed=False).summary
    assert agreeing[1].endswith("result, at 8.") and "fixed cannot run at 11" in agreeing[2]
    timed = harness.compare(path, ["fixed", "free,limit=100", "free,limit=20"], time_size=(64,))
    assert (timed["fixed"].matches, timed["fixed"].error.exit_code) == (None, 3)
    assert timed["free,limit=20"].mismatch.size == [64]
    assert "free sweeps limit" in viz("stats", path, "--param", "limit=3", status=2).err


def test_schedules_that_fail_only_untraced(viz, pipeline_file):
    path = pipeline_file("""
        import os

        @harness.pipeline(size=(4,), time_size=(8,))
        def mine():
            assert os.environ["HL_NUM_THREADS"] == "1"
            f = hl.Func("f")
            f[x] = x
            return f
    """)
    assert "AssertionError" in viz("compare", path, "--format", "png", status=3).err


def test_the_timed_size_shows_wrong_floats_and_refused_schedules(viz, pipeline_file):
    path = pipeline_file("""
        @harness.pipeline(size=(8,), time_size=(64,))
        def mine(*, limit=100):
            f, g = hl.funcs("f g")
            f[x] = hl.f32(hl.min(x, limit))
            g[x] = f[x] / 2
            return g

        @mine.schedule
        def cramped(f): f.compute_root().bound_storage(x, 32)

        @mine.schedule(limit=[100, 40])
        def plain(): pass
    """)
    cramped, right, wrong = viz.runs("compare", path, "--format", "png", status=3)
    assert (cramped["matches"], cramped["time"]) == (None, None)
    assert cramped["error"].startswith("At the timed size: ")
    assert (right["matches"], right["time"]["size"]) == (True, [64])
    assert (wrong["mismatch"]["size"], wrong["mismatch"]["count"]) == ([64], 23)


@pytest.mark.parametrize(("type", "terms"), [("hl.Float(32)", 16384), ("hl.BFloat(16)", 64)])
def test_a_regrouped_sum_passes_and_a_dropped_or_doubled_term_fails(pipeline_file, type, terms):
    path = pipeline_file(f"""
        @harness.pipeline(size=(2,), time_size=(4,))
        def mine(*, extra=0):
            f, r = hl.Func("f"), hl.RDom([(0, {terms} + extra)])
            f[x] = hl.cast({type}, 0)
            f[x] += hl.cast({type}, hl.f32(0.7) + hl.f32(x + hl.min(r.x, {terms} - 1) % 2) / 64)
            return f

        @mine.schedule
        def serial(): pass

        @mine.schedule(extra=[0, -1, 1])
        def regrouped(f, r):
            outer, inner = hl.RVar("outer"), hl.RVar("inner")
            f.update().split(r.x, outer, inner, 8).rfactor(inner, y).compute_root()

        @mine.schedule
        def atomic(f, r): f.update().atomic().vectorize(r.x, 8)
    """)
    atomic = ["atomic"] if "BFloat" not in type else []  # In bfloat16 it fails to compile.
    comparison = harness.compare(path, ["serial", "regrouped", *atomic], timed=False)
    wrong = [run.name for run in comparison.runs if run.mismatch or run.error]
    assert wrong == ["regrouped,extra=-1", "regrouped,extra=1"]
    assert re.match(r"regrouped,extra=0.*: Some values differ by rounding", comparison.remarks[0])


def test_a_version_with_one_more_dimension_gives_another_result(pipeline_file):
    version = "@harness.pipeline\ndef mine(): f = hl.Func('f'); f[{}] = x; return f"
    files = [pipeline_file(version.format(at), f"{len(at)}.py") for at in ("x, y", "x, y, c")]
    comparison = harness.compare(files, timed=False, time_size=(8, 8))
    assert comparison.runs[1].mismatch.actual == "int32 16×16×3"


def test_a_wrong_schedule_is_never_the_reference(pipeline_file):
    path = pipeline_file("""
        @harness.pipeline(size=(8,), time_size=(8,))
        def mine(*, offset=0):
            f = hl.Func("f")
            f[x] = x + offset
            return f

        @mine.schedule
        def fixed(f): f.bound(x, 0, 8)

        @mine.schedule(offset=[1, 0])
        def free(): pass
    """)
    assert [each.matches for each in harness.compare(path, timed=False).runs] == [True, False, True]


@pytest.mark.parametrize(
    ("schedule", "guarded"),
    [
        ("g.tile(x, y, xi, yi, 8, 8).fuse(x, y, x).parallel(x)", False),
        ("g.fuse(x, y, x).split(x, x, xi, 512)", True),
        ("g.split(x, x, xi, 32); f.compute_at(g, x).split(x, x, xi, 8).unroll(x)", True),
    ],
)
def test_an_autoschedulers_splits_are_guarded_only_to_fit(pipeline_file, schedule, guarded):
    path = pipeline_file(f"""
        @harness.pipeline(size=(16, 16), time_size=(64, 64))
        def mine():
            f, g = hl.funcs("f g")
            f[x, y] = x + y
            g[x, y] = f[x, y] * 2
            return g

        @mine.schedule
        def written(f, g): {schedule}
    """)
    with Workers() as workers:
        (written,) = find_variants(workers, path, Request())
        survey = workers.run(SurveyJob(written, Request(), Setup("real"))).result
        plan = Plan(survey.plan.directives, survey.plan.outline, survey.size)
        automatic = VariantRef(written.origin, "auto:Adams2019", plan=plan)
        job = TraceJob(automatic, Request(size=(16, 16)), keep_outputs=True)
        run = trace_variant(workers, job)
    assert run.error is None and (run.outputs["g"] == 2 * np.indices((16, 16)).sum(0)).all()
    assert any("guarded or cut to fit" in remark for remark in run.figures.remarks) == guarded
