"""Plants regressions, and sees each caught and explained."""

import json
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from conftest import PRELUDE

import harness
from harness.gate.fingerprints import fingerprint_of

GOOD = """
@harness.pipeline(size=(16, 16), time_size=(64, 32))
def mine():
    f, g = hl.Func("f"), hl.Func("g")
    f[x, y] = hl.sin(x * 0.1 + y) * 1.7 + x
    g[x, y] = f[x, y] + f[x + 1, y + 1]
    return g

@mine.schedule
def tuned(f, g):
    g.split(y, yo, yi, 8).parallel(yo)
    f.store_at(g, yo).compute_at(g, yi)
    f.vectorize(x, hl.get_jit_target_from_environment().natural_vector_size(hl.Float(32)))
"""


@pytest.fixture(scope="module")
def accepted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("accepted")
    (folder / "mine.py").write_text(PRELUDE + GOOD)
    assert harness.accept(folder / "mine.py").passed
    return folder


@pytest.fixture
def project(accepted, tmp_path):
    """A user's folder with a pipeline and its baseline. Returns a function that edits the file."""
    shutil.copytree(accepted, tmp_path, dirs_exist_ok=True)

    def edit(old, new):
        assert old in GOOD
        (tmp_path / "mine.py").write_text(PRELUDE + GOOD.replace(old, new))

    return edit


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (
            "store_at(g, yo).compute_at(g, yi)",
            "compute_at(g, yi)",
            "f recomputed: 71 -> 351 (worse)",
        ),
        (
            "store_at(g, yo).compute_at(g, yi)",
            "compute_at(g, yo)",
            "f peak_heap_bytes: 136 -> 612 (worse)",
        ),
        (".parallel(yo)", "", "g is no longer parallel over yo."),
        ("* 1.7", "* 1.701", "g result: "),
    ],
    ids=["compute_at inwards", "lost fold", "lost parallel", "changed algorithm"],
)
def test_a_planted_regression_is_explained(project, tmp_path, old, new, expected):
    project(old, new)
    verdicts = harness.check(tmp_path / "mine.py", allow_improvements=True)
    assert (verdicts.exit_code, expected in str(verdicts)) == (1, True), str(verdicts)


def test_a_swapped_loop_order_with_equal_counts_is_a_change(pipeline_file):
    source = """
        @harness.pipeline(size=(4, 4), time_size=(8, 8))
        def mine():
            f = hl.Func("f")
            f[x, y] = x
            return f"""
    harness.accept(pipeline_file(source))
    verdicts = harness.check(pipeline_file(source + ".reorder(y, x)"))
    assert verdicts.findings[0].sentences == ["f is now looped over x, y (it was over y, x)."]
    assert not verdicts


def test_the_command_reports_for_ci_and_writes_no_baseline(project, viz, tmp_path):
    baseline = tmp_path / "baselines/mine/tuned.json"
    before = baseline.read_text()
    assert json.loads(before)["format"] == 3 and len(before) < 15_000
    project("yi, 8)", "yi, 4)")
    printed = viz("check", "mine.py", "--junit", "r.xml", "--markdown", "r.md", status=1).out
    assert "run: halide-viz accept mine.py" in printed
    assert (
        "f recomputed: 71 -> 111 (worse)"
        in ElementTree.parse(tmp_path / "r.xml").find(".//failure").text
    )
    shown, _, folded = (tmp_path / "r.md").read_text().partition("<details>")
    assert "**The schedule changed.**" in shown and shown.count(" at 64×32") == 5
    assert "| f | recomputed | 71 | 111 | worse |" in folded
    assert not re.search(r"\b(?=\d*[a-f])[0-9a-f]{8}", shown + folded)
    assert baseline.read_text() == before
    printed = viz("check", "mine.py", "--margin", "20%", status=1).out
    assert "not excused, because f's recomputed moved by more than 20%." in printed
    assert "- g is now split in y by 4" in (tmp_path / "r.md").read_text()
    viz("check", "mine.py", "--margin", "110%")


def test_missing_orphaned_and_damaged_baselines(project, viz, tmp_path):
    project("def tuned", "def renamed")
    (tmp_path / "baselines/mine/notes.json").write_text("{}")
    printed = viz("check", "mine.py", status=1).out
    assert (
        "mine / renamed has no baseline" in printed
        and "mine / tuned has a baseline, and no" in printed
    )
    viz("accept", "mine.py")
    assert sorted(path.name for path in (tmp_path / "baselines/mine").iterdir()) == [
        "notes.json",
        "renamed.json",
    ]

    baseline = tmp_path / "baselines/mine/renamed.json"
    text = baseline.read_text()
    baseline.write_text("\ufeff" + text.replace("\n", "\r\n"))
    viz("check", "mine.py")
    baseline.write_text("<<<<<<< HEAD\n" + text)
    assert "is not a baseline" in viz("check", "mine.py", status=2).err
    baseline.write_text(text.replace('"format": 3', '"format": 4'))
    assert "Upgrade halide-viz" in viz("accept", "mine.py", status=2).err
    assert '"format": 4' in baseline.read_text()


def test_a_schedule_that_fails_keeps_its_baseline(project, viz, tmp_path):
    project("compute_at(g, yi)", "compute_at(g, xi)")
    viz("accept", "mine.py", status=3)
    assert (tmp_path / "baselines/mine/tuned.json").exists()


@pytest.mark.parametrize(
    ("target", "threads"),
    [("x86-64-linux-sse41", 1), ("x86-64-linux-avx2-fma", 3), ("x86-64-linux-avx512_skylake", 16)],
)
def test_the_verdict_is_the_same_on_any_host(accepted, monkeypatch, target, threads):
    monkeypatch.setenv("HL_JIT_TARGET", target)
    monkeypatch.setenv("HL_NUM_THREADS", str(threads))
    assert [each.status for each in harness.check(accepted / "mine.py", full=True).findings] == [
        "same"
    ]


SUMS = """
    @harness.pipeline(size=(4, 4), time_size=(8, 8))
    def mine():
        f, g, r = hl.Func("f"), hl.Func("g"), hl.RDom([(0, 4), (0, 4)])
        f[x, y] = x + y
        g[x, y] = 0
        g[x, y] += f[r.x, r.y]
        f.compute_root(), g.update().unscheduled()
        return g
"""


@pytest.mark.parametrize(
    ("old", "new", "figure"),
    [
        ("unscheduled()", "reorder(r.y, r.x)", "load_order"),
        ("compute_root()", "compute_root().reorder_storage(y, x)", "storage_order"),
        ("unscheduled()", "allow_race_conditions().vectorize(x, 4)", "races"),
        ("compute_root()", "compute_root().async_().vectorize(x, 4)", "cache_misses"),
        ("(8, 8))", "(8, 8), cache=64000)", "cache_bytes"),
    ],
)
def test_what_equal_or_better_counts_do_not_excuse(pipeline_file, old, new, figure):
    harness.accept(pipeline_file(SUMS))
    verdicts = harness.check(pipeline_file(SUMS.replace(old, new)), allow_improvements=True)
    assert not verdicts and figure in {change.figure for change in verdicts.findings[0].changes}


@pytest.mark.parametrize("kind", [np.float16, np.float32, np.float64])
def test_a_float_output_may_round_otherwise_and_no_more(kind):
    values = np.sin(np.arange(4096) * 0.37).astype(kind)
    values[5] = np.finfo(kind).max
    rounded, changed = values.copy(), values.copy()
    rounded[::7] = np.nextafter(rounded[::7], kind(0))
    changed[6] *= kind(1.2)
    expected = fingerprint_of(values)
    assert expected.matches(fingerprint_of(rounded))
    assert not expected.matches(fingerprint_of(changed))


def test_a_copy_of_a_file_spares_the_originals_baselines(project, viz, tmp_path):
    baseline = tmp_path / "baselines/mine/tuned.json"
    before = baseline.read_text()
    (tmp_path / "copy.py").write_text(PRELUDE + GOOD.replace("yi, 8", "yi, 4"))
    assert "is of the mine in mine.py" in viz("accept", "copy.py", status=2).err
    (tmp_path / "copy.py").write_text(PRELUDE + GOOD.replace("def tuned", "def other"))
    viz("accept", "copy.py")
    assert baseline.read_text() == before


def test_the_command_to_accept_has_the_options_of_the_check(pipeline_file):
    path = pipeline_file(SUMS.replace("mine()", "mine(*, n=1, m=1)"))
    verdicts = harness.check(path, size=(2, 3), params={"n": 2}, sweeps={"m": [1, 2]})
    assert verdicts.accept_command.endswith("mine.py --size 2x3 --param n=2 --sweep m=1,2")
    with pytest.raises(TypeError, match="no keyword argument 'cache'"):
        harness.accept(path, cache=64)


def test_with_no_name_it_checks_the_files_that_have_baselines(project, viz):
    project(".parallel(yo)", "")
    assert "mine / tuned differs" in viz("check", status=1).out
