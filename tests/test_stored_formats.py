"""What users stored with any release opens whole. Never regenerate the files in `stored/`."""

import json
import shutil
from pathlib import Path

import pytest

import harness

STORED = Path(__file__).with_name("stored")
FORMAT_1, FORMAT_2 = STORED / "format-1", STORED / "format-2"


@pytest.mark.parametrize("name", ["trace.txt", "trace.bin"])
def test_a_trace_with_notes_of_format_1(name):
    (run,) = harness.load(FORMAT_1 / name)
    figures = run.figures
    assert (figures.title, figures.size, figures.complete) == ("pair / rows", [3, 2], True)
    assert (figures.stores, figures.loads, figures.funcs["g"].calls) == (8 + 6, 16 + 12, 12)
    assert (figures.peak_heap_bytes, figures.parallel_tasks, figures.cache_misses) == (16, 2, 3)
    assert "h.parallel(y)" in run.trace.code.source


@pytest.mark.parametrize("name", ["trace.txt", "trace.bin"])
def test_a_trace_with_notes_of_format_2(name):
    (run,) = harness.load(FORMAT_2 / name)
    figures = run.figures
    assert (figures.title, figures.size, figures.complete) == ("staged / rows", [3, 2], True)
    f, g, h = (figures.funcs[name] for name in "fgh")
    assert (f.stores, f.updates, f.peak_heap_bytes) == (16, 8, 16)
    assert (g.calls, g.recomputed_by) == (12, {"inlined": 4})
    assert (h.stores, h.vector_width, figures.parallel_tasks) == (6, 2, 2)
    assert "h.parallel(y)" in run.trace.code.source


@pytest.mark.parametrize("name", ["trace.txt", "trace.bin"])
def test_a_trace_with_notes_of_format_3(name):
    (run,) = harness.load(STORED / "format-3" / name)
    figures = run.figures
    assert (figures.title, figures.size, figures.complete) == ("masked / rows", [6, 2], True)
    f, g, h = (figures.funcs[name] for name in "fgh")
    assert (f.stores, f.updates, f.loads, g.calls, g.points) == (28, 14, 14 + 24, 24, 14)
    assert (h.stores, h.statements, h.vector_width, figures.parallel_tasks) == (12, 4, 4, 2)
    assert (len(run.trace.loads("f").values), figures.remarks) == (f.loads, [])
    assert {"parallel", "vectorize"} <= {each.verb for each in run.trace.note.directives}
    assert "h.parallel(y)" in run.trace.code.source


def test_a_baseline_of_format_1():
    assert [each.status for each in harness.check(FORMAT_1 / "pair.py").findings] == ["same"]


@pytest.mark.parametrize("name", ["padded", "per_lane"])
def test_format_1_is_not_held_to_figures_that_it_has_wrong(name):
    assert [each.status for each in harness.check(FORMAT_1 / f"wrong.py:{name}").findings] == [
        "same"
    ]


def test_a_baseline_of_format_2():
    verdicts = harness.check(FORMAT_2 / "strips.py")
    assert [each.status for each in verdicts.findings] == ["same"]
    assert str(verdicts).count("To guard more, run: halide-viz accept") == 1


@pytest.mark.parametrize(
    ("old", "new", "sentence"),
    [
        (".unroll(x, 2)", "", "wide is no longer unrolled over x_inner by 2."),
        ("/ 2)", "/ 3)", "mean has another result."),
    ],
)
def test_format_2_fails_on_what_it_holds(tmp_path, old, new, sentence):
    file = shutil.copytree(FORMAT_2, tmp_path / "copy") / "strips.py"
    file.write_text(file.read_text().replace(old, new))
    (result,) = harness.check(file, allow_improvements=True).findings
    assert (result.status, sentence in result.sentences) == ("changed", True), str(result)


def test_a_baseline_of_format_3(tmp_path):
    """Reworded, so that it is lowered again, and must give the digests that were stored."""
    file = shutil.copytree(STORED / "format-3", tmp_path / "copy") / "graded.py"
    source = file.read_text()
    file.write_text(source.replace("out[x, y] = ", "out[x, y] = hl.u8(0) + "))
    assert [each.status for each in harness.check(file).findings] == ["same"]
    file.write_text(source.replace("yi, 4", "yi, 2").replace("* gain", "/ gain"))
    (result,) = harness.check(file).findings
    assert [cause.kind for cause in result.causes] == ["schedule", "algorithm"]
    assert "The output differs for gain = 0.5 and gain = 1.75." in result.sentences


def test_format_1_fails_on_what_it_holds_and_accept_upgrades_it(tmp_path):
    file = shutil.copytree(FORMAT_1, tmp_path / "copy") / "pair.py"
    source = file.read_text()
    file.write_text(source.replace("f.compute_at(h, y)", "f.compute_at(h, x)"))
    assert "f stores: 8 -> 12 (worse)" in str(harness.check(file))
    file.write_text(source)
    (upgraded,) = harness.accept(file, time_size=(8, 8)).findings
    assert (upgraded.status, upgraded.changes) == ("written", [])
    assert json.loads(upgraded.path.read_text())["real"]["size"] == [8, 8]


def test_a_search_passes_over_the_stored_baselines(viz, tmp_path):
    shutil.copytree(STORED, tmp_path / "tests/stored")
    assert "There are no baselines" in viz("accept", status=2).err
