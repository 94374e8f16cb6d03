"""What a schedule's time is held to: a reference function, the floor and the peak."""

import copy
import textwrap
from dataclasses import replace

import pytest
from conftest import PRELUDE

import harness
from harness.analysis.diagnoses import rank_by_time
from harness.analysis.figures import Diagnosis
from harness.runs.requests import build_request
from harness.runs.timing import yardsticks_for

SCALED = """
    @harness.pipeline(size=(8, 4), time_size=(64, 32))
    def mine(width, height, *, gain=3):
        src = harness.image("src", hl.UInt(8), (width + 9, height))
        bias, out = hl.Param(hl.Int(32), "bias", 2), hl.Func("out")
        out[x, y] = hl.f32(src[x + 1, y]) * gain + hl.f32(bias)
        return out

    @mine.reference
    def exact(src, gain, bias): return src[:, 1:-8] * float(gain) + bias

    @mine.reference(tolerance=1)
    def near(src): return src[:, 1:-8] * 5.0 + 3

    @mine.reference(tolerance=1)
    def far(src): return src[:, 1:-8] * 5.0 + 3.5

    @mine.reference
    def wraps(src): return np.uint8(src[:, 1:-8] * 5 + 2)

    @mine.reference
    def broken(src): src[0, 0] = 1
"""


@pytest.fixture(scope="module")
def scaled(tmp_path_factory):
    path = tmp_path_factory.mktemp("scaled") / "mine.py"
    path.write_text(PRELUDE + textwrap.dedent(SCALED))
    return harness.compare(path, params={"gain": 5})


def test_a_reference_is_a_row_with_a_result_and_a_time(scaled):
    results = {run.name: run.result for run in scaled.runs}
    assert results == {
        **dict.fromkeys(["default", "exact", "near"], "same"),
        **dict.fromkeys(["far", "wraps"], "DIFFERS"),
        "broken": "failed",
    }
    assert scaled["exact"].timing.size == [64, 32] and scaled.fastest == [scaled["default"]]
    assert "exact takes " in scaled.verdict
    error = scaled["broken"].error
    assert error.exit_code == 3 and "read-only" in str(error) and "src[0, 0] = 1" in str(error)
    assert [run["reference"] for run in scaled.as_json()["runs"][:2]] == [False, True]


def test_a_float_reference_may_round_as_the_schedule_does(viz, pipeline_file):
    path = pipeline_file("""
        @harness.pipeline(size=(2,))
        def mine(rows):
            a, r = harness.image("a", hl.Float(32), (1024, rows)), hl.RDom([(0, 1024)])
            out = hl.Func("out")
            out[y] = hl.sum(a[r.x, y] + 100) / 1024 - 100
            return out

        @mine.reference
        def right(a): return a.mean(axis=1)

        @mine.reference
        def unnamed(b): pass

        @mine.reference
        def wrong(a): return a.mean(axis=1) * 1.5
    """)
    options = "--no-time", "--time-size=2", "--format=html", "-s", "right", "-s", "wrong"
    assert [run["matches"] for run in viz.runs("compare", path, *options, status=1)] == [
        True,
        True,
        False,
    ]


def test_a_reference_gets_all_the_digits_of_a_scalar(pipeline_file):
    path = pipeline_file("""
        @harness.pipeline(size=(8,), time_size=(8,))
        def mine(width):
            gain, out = hl.Param(hl.Float(32), "gain", 1 / 255), hl.Func("out")
            out[x] = harness.image("src", hl.Float(32), (width,))[x] * gain
            return out

        @mine.reference
        def scaled(src, gain): return src * np.float32(gain)
    """)
    assert [run.result for run in harness.compare(path, timed=False).runs] == ["same", "same"]


def test_a_reference_that_no_schedule_ran_beside_has_no_result(pipeline_file):
    path = pipeline_file(SCALED + "\n    @mine.schedule\n    def bad(out): out.unroll(c)\n")
    assert [run.result for run in harness.compare(path).runs] == ["failed"]


@pytest.mark.parametrize("role", ["input", "output"])
def test_points_that_are_unknown_do_not_lower_the_floor(scaled, role):
    """They are unknown where a fused loop is too long to be stepped through."""
    known, vague = scaled["default"], copy.copy(scaled["default"])
    funcs = {
        n: replace(f, points=None) if f.role == role else f for n, f in known.real.funcs.items()
    }
    vague.real, request = replace(known.real, funcs=funcs), build_request()
    assert yardsticks_for([vague, known], request) == yardsticks_for([known], request)
    assert bool(yardsticks_for([vague], request)) == (role == "input")


def test_the_floor_moves_only_what_the_pipeline_must(scaled):
    run = scaled["default"]
    (job,) = yardsticks_for([run], build_request())
    assert (job.read, job.written) == (64 * 32, 64 * 32 * 4)
    assert run.real.float_operations == 2 * 64 * 32
    assert run.real.floor_seconds > 0 and 0 < run.real.float_peak_share < 1
    assert "just reading and writing its data takes, and runs at" in scaled.verdict


@pytest.mark.parametrize(
    ("excess", "causes"),
    [(9, ["scalar"]), (1.8, ["memory_bound", "scalar"]), (1.1, ["memory_bound"])],
)
def test_near_the_floor_little_is_left_to_gain(scaled, excess, causes):
    advice = Diagnosis("out", "scalar", "", "", None, 0.9)
    real = replace(scaled["default"].real, seconds=excess, floor_seconds=1, diagnoses=[advice])
    rank_by_time(real)
    assert [each.cause for each in real.diagnoses] == causes
