"""How a comparison decides, and what its chart, film and page then show."""

import json
import re
from dataclasses import replace

import imageio.v3 as imageio
import numpy as np
import pytest
from conftest import PRELUDE

import harness
from harness.analysis.figure_table import Use, figures_for
from harness.analysis.figures import Figures
from harness.comparison.report import chart_of
from harness.comparison.verdict import advantages
from harness.render.charts import Bar, Chart, draw_chart, draw_difference, func_colours
from harness.render.pages import templates
from harness.reports.table import Table
from harness.runs import timing
from harness.runs.timing import Timing
from harness.scene.style import Style
from harness.scene.theme import THEMES

DARK = THEMES["dark"]
DOUBLE = """
@harness.pipeline(size=(8, 8), time_size=(64, 64))
def double(width, height):
    out = hl.Func("out")
    out[x, y] = harness.image("src", hl.Int(32), (width, height))[x, y] * 2
    return out

@double.schedule
def along(out): out.vectorize(x, 4)

@double.schedule
def across(out): out.vectorize(y, 4)

@double.schedule
def unrolled(out): out.unroll(x, 4).parallel(y)
"""
SWEEP = """
@harness.pipeline(size=(8, 8), time_size=(32, 32))
def smooth(width, height):
    src = harness.image("src", hl.Int(32), (width, height + 1))
    slip, rows, out = hl.Param(hl.Int(32), "slip", 0), hl.Func("rows"), hl.Func("out")
    rows[x, y] = src[x, y] * 3
    out[x, y] = rows[x, y] + rows[x, y + 1] + hl.select((x == 5) & (y == 2), slip, 0)
    return out

@smooth.schedule(tw=[2, 4], th=[2, 4])
def tiled(rows, out, slip, tw, th):
    assert (tw, th) != (4, 4), "<b>too large</b>"
    out.tile(x, y, xi, yi, tw, th, hl.TailStrategy.RoundUp if th == 4 else hl.TailStrategy.Auto)
    rows.compute_at(out, x)
    slip.set(int(tw == 4))
"""


def compared(source, folder):
    (folder / "mine.py").write_text(PRELUDE + source)
    return harness.compare(folder / "mine.py")


def set_times(comparison, *times):
    """The clock is the one thing that a test cannot choose."""
    for run, (median, spread) in zip(comparison.runs, times, strict=False):
        quartiles = (median - spread / 2) / 1000, (median + spread / 2) / 1000
        run.timing = Timing([64, 64], median / 1000, spread / 1000, 7, quartiles, quartiles)


@pytest.fixture(scope="module")
def double(tmp_path_factory):
    return compared(DOUBLE, tmp_path_factory.mktemp("double"))


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    return compared(SWEEP, tmp_path_factory.mktemp("sweep"))


def starred(comparison):
    table = comparison.table
    return {(table.names[row], column.label) for column in table.columns for row in column.best}


def test_the_table_tells_schedules_apart_by_their_machine_code(double):
    along, across, _ = (
        dict(zip(double.table.header, row, strict=True)) for row in double.table.rows
    )
    assert along["statements"] == across["statements"] and along["spills"] == "0"
    assert along["lane moves"] == "0" != across["lane moves"]
    assert {("along", "instructions"), ("along", "lane moves")} <= starred(double)
    assert not {"tasks", "in vectors"} & {column for _, column in starred(double)}


def test_loads_are_the_reason_where_the_instructions_show_none():
    fast, slow = (Figures("", None, None, True, []) for _ in range(2))
    fast.instructions, fast.loads, slow.instructions, slow.loads = 95, 100, 100, 300
    assert [*advantages(fast, slow)] == ["has 3.0 times fewer loads"]
    slow.instructions = 380
    assert [*advantages(fast, slow)] == ["has 4.0 times fewer instructions"]


def test_the_misses_of_an_unlike_part_are_told_as_that():
    fast, slow = (Figures("", None, None, True, []) for _ in range(2))
    fast.cache_misses, slow.cache_misses, slow.part_stands_for_whole = 100, 300, False
    (reason,) = advantages(fast, slow)
    assert reason.startswith("has 3.0 times fewer") and reason.endswith(" in the traced part")


def test_the_verdict_names_the_fastest_and_ties(double):
    set_times(double, (1, 0.1), (3, 0.1), (12, 0.1))
    assert double.verdict.startswith(
        "along is fastest at 1 ms, 3.0 times as fast as across and 12 times as fast as unrolled: "
    )
    assert "has no lane moves" in double.verdict and "times fewer instructions" in double.verdict
    set_times(double, (1, 0.3), (1.08, 0.3), (12, 0.1))
    assert double.verdict.startswith("along ties with across for fastest at 1 ms, 12 times")
    assert {name for name, column in starred(double) if column == "time"} == {"along", "across"}
    assert "noisy" not in double.verdict
    set_times(double, (13, 2), (30.9, 40), (29.6, 1))
    assert double.fastest == [] and "time" not in {column for _, column in starred(double)}
    assert double.verdict == (
        "The times are too noisy to tell which of along (13 ms), unrolled (29.6 ms) "
        "and across (30.9 ms) is fastest."
    )
    set_times(double, (1, 0), (1.01, 0), (1.04, 0))
    assert "along, across and unrolled tie" in double.verdict
    assert "time" not in {column for _, column in starred(double)}


def test_a_few_stalled_turns_do_not_make_a_tie():
    fast, stalled = (
        Timing.of((), [[seconds] for seconds in each])
        for each in ([1, 1.1, 1.2, 1, 1, 1, 70], [8, 8, 9, 9, 9, 60, 90])
    )
    assert stalled.spread > 2 * stalled.median
    assert timing.contenders([stalled, fast]) == [fast]


def test_noisy_times_are_measured_until_they_part(monkeypatch):
    clocks = {"steady": iter([1] * 99), "erratic": iter([0.9, 0.9, *[2] * 99])}
    clocks["a faster reference"] = iter([0.1] * 99)
    turns = {name: [] for name in clocks}

    def give(_, heat):
        turns[heat[0]].append([next(clocks[heat[0]])])
        return [timing._Report(0, turns[heat[0]])]

    monkeypatch.setattr(timing, "give_turn", give)
    timing._race([*clocks], rivals=["steady", "erratic"])
    assert [len(each) for each in turns.values()] == [9, 9, 9]


def test_memoize_gains_nothing_and_fused_funcs_share_one_time(pipeline_file):
    path = pipeline_file("""
        @harness.pipeline(size=(4, 4), time_size=(128, 128))
        def mine():
            heavy, light, out = hl.funcs("heavy light out")
            value = hl.f32(x + y)
            for _ in range(20):
                value = hl.sin(value)
            heavy[x, y], light[x, y] = value, hl.f32(x - y)
            out[x, y] = heavy[x, y] + light[x, y]
            heavy.compute_root()
            light.compute_root()
            return out

        @mine.schedule
        def fused(heavy, light): heavy.compute_with(light, y)

        @mine.schedule
        def memoized(heavy): heavy.memoize()
    """)
    comparison = harness.compare(path)
    fused, memoized = (run.real for run in comparison.runs)
    assert memoized.time_shares["heavy"] > 0.5  # A hit in the cache would leave it none.
    assert "timed on calls that start with an empty cache" in comparison.remarks[0]
    assert fused.time_shares.keys() == {"heavy + light", "out"}
    assert fused.funcs["heavy"].time_share > 0.5
    assert fused.funcs["heavy"].time_shared_with == ["light"]


def test_the_film_finishes_in_the_order_of_the_times(double, tmp_path):
    def finishing_order(*times):
        set_times(double, *((each, 0) for each in times))
        double.animate(tmp_path / "film.gif", style=Style(frames=20, frame_size=(1278, 420)))
        frames = imageio.imread(tmp_path / "film.gif", index=None)[:, 60:-50, :, :3]
        moving = (frames[1:] != frames[:-1]).any(axis=(1, 3))
        ends = [np.flatnonzero(tile.any(axis=1))[-1] for tile in np.split(moving, 3, axis=1)]
        assert len(set(ends)) == 3
        return np.argsort(ends).tolist()

    assert finishing_order(9, 3, 6) == [1, 2, 0]
    assert finishing_order(6, 9, 3) == [2, 0, 1]


@pytest.mark.parametrize(("at_once", "heats"), [(12, 1), (2, 3)])
def test_rounds_alternate_between_schedules(pipeline_file, monkeypatch, at_once, heats):
    turns, give = [], timing.give_turn
    monkeypatch.setattr(timing, "yardsticks_for", lambda *_: [])
    monkeypatch.setattr(timing, "_MOST_AT_ONCE", at_once)
    monkeypatch.setattr(
        timing,
        "give_turn",
        lambda turn, jobs: turns.extend((turn, job) for job in jobs) or give(turn, jobs),
    )
    comparison = harness.compare(pipeline_file(DOUBLE))
    timed = [job for turn, job in turns if turn == "time"]
    first = timed[: min(at_once, 3)]
    assert timed[: 3 * len(first)] == first + first[::-1] + first and len(set(first)) > 1
    assert sum(turn == "finish" for turn, _ in turns) == (3 if heats == 1 else 3 + 2)
    assert all(run.timing.runs >= 7 for run in comparison.runs)
    assert all(run.real.seconds == pytest.approx(run.timing.median) for run in comparison.runs)


def test_the_profiler_finds_the_func_that_does_nearly_all_the_work(viz, pipeline_file):
    path = pipeline_file("""
        @harness.pipeline(size=(4, 4), time_size=(64, 64))
        def mine():
            heavy, light, unseen = hl.Func(), hl.Func("light one"), hl.Func("unseen")
            value = hl.f32(x + y)
            for _ in range(40):
                value = hl.sin(value)
            unseen[x, y] = value
            heavy[x, y] = unseen[x, y]
            light[x, y] = heavy[x, y] + 1
            heavy.compute_root()
            return light
    """)
    (run,) = viz.runs("stats", path, "--real")
    shares = {name: func["time_share"] for name, func in run["real"]["funcs"].items()}
    assert shares["unseen"] is None and 1 >= shares["heavy"] > 0.5 > shares["light one"]


def test_stats_goes_on_past_an_illegal_schedule(viz, pipeline_file):
    path = pipeline_file(f"{DOUBLE}\n@double.schedule\ndef illegal(out): out.vectorize(x)")
    good, bad = viz.runs("stats", path, "-s", "along", "-s", "illegal", status=3)
    assert (good["error"], good["stores"]) == (None, 64) and "constant" in bad["error"]


def test_stats_tells_of_a_failure_that_only_the_timed_run_meets(viz, pipeline_file, monkeypatch):
    monkeypatch.setattr("harness.runs.real_size._common_part", lambda *_: (8, 8))
    path = pipeline_file("""
        @harness.pipeline(size=(8, 8), time_size=(64, 64))
        def mine():
            out = hl.Func("out")
            out[x, y] = hl.require(y < 60, x + y, 1000 + y)
            return out
    """)
    (run,) = viz.runs("stats", path, "--real", status=3)
    assert run["real"]["stores"] == 64 * 64 and "1060" in run["error"]


def test_two_versions_of_a_file(viz, pipeline_file):
    version = """
        @harness.pipeline(size=({side}, {side}), time_size=(16, 16))
        def mine(width, height):
            {first} = harness.image("{first}", hl.Int({bits}), (width, height))
            {second} = harness.image("{second}", hl.Int({bits}), (width, height))
            f = hl.Func("{output}")
            f[x, y] = hl.i32(a[x, y] {sign} b[x, y])
            return f
    """
    old = {"side": 4, "first": "a", "second": "b", "bits": 32, "output": "f", "sign": "-"}
    pipeline_file(version.format(**old), "old.py")

    def compare(status, **changes):
        pipeline_file(version.format(**old | changes), "new.py")
        return viz(
            "compare", "old.py", "new.py", "--no-time", "--format=png", "--json", status=status
        )

    runs = json.loads(compare(0, side=8, first="b", second="a", output="g").out)["runs"]
    assert [(run["schedule"], run["size"]) for run in runs] == [("old", [8, 8]), ("new", [8, 8])]
    assert "new differs from old: f(0, 0) is" in compare(1, sign="+").out
    assert "new.py takes a 2-dimensional int16" in compare(2, bits=16).err
    assert "named twice" in viz("compare", "old.py", "old.py", status=2).err


def test_a_version_that_lacks_the_named_schedule_is_not_left_out(viz, pipeline_file):
    version = """
        @harness.pipeline(size=(4,), time_size=(8,))
        def mine():
            f = hl.Func("f")
            f[x] = x * {step}
            return f

        @mine.schedule
        def {schedule}(): pass
    """
    pipeline_file(version.format(step=1, schedule="plain"), "old.py")
    pipeline_file(version.format(step=2, schedule="renamed"), "new.py")
    command = "compare", "old.py", "new.py", "--no-time", "--format=html", "-s", "plain"
    assert "new.py has none of the schedules" in viz(*command, status=2).err
    assert "new:renamed differs from old:plain" in viz(*command, "-s", "renamed", status=1).out


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--func=uot", "There is no Func 'uot'."),
        ("--axes=x,q", "There is no dimension 'q'."),
        ("--out=mine.py", "Cannot write mine.py"),
    ],
)
def test_a_picture_that_cannot_be_drawn_is_refused_before_the_long_runs(
    viz, pipeline_file, option, message
):
    log = viz("compare", pipeline_file(DOUBLE), "-s", "along", option, "-v", status=2).err
    assert message in log
    assert {*re.findall(r"Started: (\w+)", log)} == {"ListJob", "TraceJob"}
    assert log.count("Started: TraceJob") == 1


def test_sweeping_from_the_command_line(viz, pipeline_file):
    path = pipeline_file(f"""{DOUBLE}
@double.schedule(lanes=[2, 4])
def swept(out, lanes, tail=hl.TailStrategy.Auto): out.vectorize(x, lanes, tail)
""")
    sweeps = "--sweep", "lanes=3,8", "--sweep", "tail=GuardWithIf"
    runs = viz.runs("stats", path, "-s", "along", "-s", "swept", *sweeps)
    assert [(run["schedule"], run["vector_width"], run["stores"]) for run in runs] == [
        ("along", 4, 64),
        ("swept,lanes=3,tail=GuardWithIf", 3, 64),
        ("swept,lanes=8,tail=GuardWithIf", 8, 64),
    ]
    runs = viz.runs("stats", "dilate", "-s", "scalar", "--sweep", "strip=2,8")
    assert [run["parallel_tasks"] for run in runs] == [8, 2]
    assert "lacks a value" in viz("stats", path, "--sweep", "lanes=2,", status=2).err
    assert "Guard" in viz("stats", path, "--sweep", "tail=Guard", status=2).err
    assert "lanse" in viz("stats", path, "-s", "along", "--sweep", "lanse=2", status=2).err


def widths(image, colour):
    """Of each run of rows that has a long stretch of one colour, from the top."""
    counts = (image == colour).all(axis=2).sum(axis=1)
    starts = np.flatnonzero((counts[1:] > 30) & (counts[:-1] <= 30)) + 1
    return counts[starts].tolist()


def test_the_chart_draws_times_to_scale_and_by_func():
    bars = [
        Bar("bad", 2.0, "differs"),
        Bar("quick", 1.0, "fastest", shares={"f": 0.5, "g": 0.5}),
        Bar("slow", 4.0, shares={"f": 0.75, "g": 0.25}),
    ]
    image = draw_chart(Chart("title", "verdict", "caption", "time", str, bars), Style())
    f, g = (widths(image, colour) for colour in func_colours(DARK)[:2])
    unit = 2 * f[0]
    assert [*f, *g, *widths(image, DARK.invalid)] == pytest.approx(
        [unit * each for each in (0.5, 3, 0.5, 1, 2)], abs=4
    )


def test_a_whisker_runs_from_one_quartile_to_the_other():
    bars = [Bar("", 2.0, "differs", quartiles=(1.5, 4.0))]
    image = draw_chart(Chart("", "", "", "", str, bars), Style())
    middle = np.flatnonzero((image == DARK.invalid).all(axis=2).sum(axis=1) > 30)
    bar = np.flatnonzero((image[middle[0]] == DARK.invalid).all(axis=1))
    line = np.flatnonzero((image[middle[len(middle) // 2]] == DARK.text).all(axis=1))
    assert (line[[0, -1]] - bar[0]) / len(bar) * 2 == pytest.approx([1.5, 4.0], abs=0.02)


def test_a_chart_of_a_hundred_has_a_row_for_each():
    bars = [Bar(f"tiled,n={n}", 50 + n, shares={"f": 1}) for n in range(100)]
    chart = Chart("title", "verdict", "caption", "time", str, bars)
    drawn = widths(draw_chart(chart, Style()), DARK.load)
    assert len(drawn) == 100 and drawn == sorted(set(drawn))


def test_the_chart_opens_with_what_went_wrong(sweep):
    chart = chart_of(sweep.runs, sweep.conditions)
    assert [bar.status for bar in chart.bars[:2]] == ["differs", "failed"]
    assert "too large" in chart.bars[1].label and "refuses 11×13" in "".join(
        b.label for b in chart.bars
    )
    assert "tw=4,th=2 gave another result than the 2 that agree: out(5, 2) is" in chart.verdict
    silent = replace(chart, bars=[replace(bar, label="") for bar in chart.bars])
    assert (draw_chart(chart, Style()) != draw_chart(silent, Style())).any()


@pytest.mark.parametrize(
    ("shape", "place"), [((8, 8), (2, 5)), ((3, 8, 8), (1, 2, 5)), ((8, 8, 3), (2, 5, 1))]
)
def test_the_difference_picture_marks_the_cell(shape, place):
    expected = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    actual = expected.copy()
    actual[place] = np.nan
    image = draw_difference("title", "caption", (expected, actual, np.isnan(actual)), Style())
    for colour, left in ((DARK.invalid, 448), (DARK.waste, 868)):
        rows, columns = np.nonzero((image == colour).all(axis=2))
        top = len(image) - 28 - 8 * 48
        assert (rows.min() - top, columns.min() - left, len(rows)) == (2 * 48, 5 * 48, 48 * 48)


def test_the_page_is_a_report(sweep, page, tmp_path):
    set_times(sweep, (10, 0), (9, 0), (1, 0))
    sweep.animate(tmp_path / "page.html")
    page.goto((tmp_path / "page.html").as_uri())
    failure, difference, speed, _, _ = page.inner_text("#verdict").split(". ")
    assert failure == "tiled,tw=4,th=4 failed" and "another result" in difference
    assert speed.startswith("tiled,tw=2,th=4 is fastest at 9 ms")
    wrong, failed = page.locator(".problem").all_inner_texts()
    assert "The first is out(5, 2)" in wrong and "<b>too large</b>" in failed
    assert "tiled,tw=2,th=4 cannot run at 11×13: " in page.inner_text("#report ul")
    assert page.locator(".heat td").all_inner_texts() == ["10 ms", "★ 9 ms", "differs", "failed"]
    bars = [each.bounding_box()["width"] for each in page.locator("#chart .bar").all()]
    assert bars == pytest.approx([bars[0] * each for each in (1, 9, 10)], abs=1)
    explained = page.locator("#columns dt").all_text_contents()
    assert explained == page.locator("#figures thead th:not(:first-child)").all_inner_texts()
    assert page.inner_text("#diagnoses [open] summary") == "tiled,tw=2,th=4, the fastest"
    assert page.locator("#diagnoses [open] li").count() > 0
    assert page.eval_on_selector("#report img", "image => image.naturalWidth") == 1280

    for order in (["1 ms", "9 ms", "10 ms", "–"], ["10 ms", "9 ms", "1 ms", "–"]):
        page.locator("#figures").get_by_role("button", name="time").click()
        assert page.locator("#figures > :first-child td:nth-child(4)").all_inner_texts() == order
    assert page.locator("#runs .run").count() == 3


def test_columns_that_do_not_fit_go_on_below_and_are_sorted_with_the_rest(sweep, page, tmp_path):
    set_times(sweep, (10, 0), (9, 0), (1, 0))
    sweep.animate(tmp_path / "page.html")
    page.set_viewport_size({"width": 700, "height": 700})
    page.goto((tmp_path / "page.html").as_uri())
    assert page.eval_on_selector("#figures", "each => each.scrollWidth <= each.clientWidth")
    labels = page.locator("#figures thead th").all_inner_texts()
    assert [each for each in labels if each != "schedule"] == sweep.table.header[1:]
    page.locator("#figures").get_by_role("button", name="time").click()
    first, *others = (
        table.locator("tbody th").all_inner_texts()
        for table in page.locator("#figures table").all()
    )
    assert others and all(each == first for each in others)
    assert first[:3] == [run.name for run in sweep.runs[2::-1]]


def test_the_chart_measures_a_faster_reference_against_the_fastest_schedule():
    comparison = harness.compare("blur", ["inlined", "tiled", "opencv"], timed=False)
    set_times(comparison, (6, 0), (2, 0), (1, 0))
    labels = [bar.label for bar in chart_of(comparison.runs, "").bars]
    assert labels == ["1 ms  0.5×", "2 ms", "6 ms  3×"]


def test_the_page_needs_no_profile_of_the_winner(pipeline_file, tmp_path):
    comparison = harness.compare(pipeline_file(DOUBLE), timed=False)
    set_times(comparison, (1, 0), (3, 0), (12, 0))
    comparison.runs[0].real.diagnoses = []
    comparison.runs[0].real.funcs["out"].time_share = None
    comparison.animate(tmp_path / "page.html")
    text = (tmp_path / "page.html").read_text()
    assert "No diagnosis applies" in text and "Its costliest Func" not in text


def test_the_page_explains_every_column_that_it_can_have():
    figures = figures_for(Use.COMPARISON | Use.REAL)
    table = Table([figure.column([]) for figure in figures])
    key = templates().get_template("report-key.html").render(table=table)
    assert re.findall("<dt>(.*)</dt>", key) == [figure.label for figure in figures]
