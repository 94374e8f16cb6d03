"""Schedules against each other."""

import csv
import json

import imageio.v3 as imageio
import numpy as np
import pytest

import harness
from harness.comparison.comparing import awkward_sizes
from harness.comparison.outputs import differing
from harness.scene.theme import THEMES

HISTOGRAM = """
    @harness.pipeline(size=(16,), output_size=(4,))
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


def test_the_table_the_files_and_the_common_clock(viz, tmp_path):
    schedules = "-s", "inlined", "-s", "tiled_vectorized", "-s", "sliding"
    printed = viz("compare", "blur", *schedules, "--time-size", "64x64", "--frames", "30").out
    assert "Every schedule that ran gives inlined's result, at 16×16 and 17×19." in printed
    folder = tmp_path / "out/blur/compare"
    rows = list(csv.DictReader((folder / "table.csv").read_text().splitlines()))
    ratios = [float(row["recompute_ratio"]) for row in rows]
    assert ratios == [(768 + 256) / 544, 576 / 544, 1]
    assert all(float(row["median_seconds"]) > 0 for row in rows)
    assert (
        "| sliding | 544 | 0 | **1,632** | **1.00** | 128 B |" in (folder / "table.md").read_text()
    )
    runs = json.loads((folder / "table.json").read_text())["runs"]
    assert [(run["matches"], run["time"]["size"]) for run in runs] == [(True, [64, 64])] * 3
    assert imageio.imread(folder / "chart.png").shape == (720, 1280, 3)

    # Each schedule's progress bar stops growing when its work is done.
    frames = imageio.imread(folder / "animation.gif", index=None)[..., :3]
    bars = (frames == THEMES["dark"].line).all(axis=3)
    solid = bars[:, :-4] & bars[:, 4:] & bars[:, 2:-2]
    ends = sorted(
        {
            int((solid[:, y].sum(axis=1) < solid[-1, y].sum()).sum())
            for y in np.flatnonzero(solid[-1].sum(axis=1) > 20)
        }
    )
    assert ends[-1] >= 27 and ends[0] <= 4


def test_a_race_is_caught_and_a_failure_stops_nothing(viz, pipeline_file, tmp_path):
    path = pipeline_file(HISTOGRAM)
    serial, racy, broken = viz.runs("compare", path, "--no-time", "--format", "png", status=3)
    assert [run["matches"] for run in (serial, racy, broken)] == [True, False, None]
    assert racy["mismatch"] == {
        "size": [16],
        "output": "doubled",
        "count": 4,
        "total": 4,
        "coordinates": [0],
        "expected": "8",
        "actual": "2",
        "first_func": "bins",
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
        @harness.pipeline(size=(8,))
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
