"""The gate is never green about code that it did not check, and files keep their own baselines."""

import json
import shutil
from xml.etree import ElementTree

import pytest

import harness

RAMP = """
    @harness.pipeline(size=(4,), time_size=(8,))
    def {name}():
        f = hl.Func("f")
        f[x] = x * {step}
        return f
"""


@pytest.fixture
def ramp(pipeline_file):
    def write(file, name, step=1):
        return pipeline_file(RAMP.format(name=name, step=step), file)

    return write


def forget_source(folder):
    """Make baselines as release 0.1.0 wrote them: with the file's name, and not its folder."""
    for path in folder.glob("*/*.json"):
        document = json.loads(path.read_text())
        del document["source"]
        path.write_text(json.dumps(document))


def test_baselines_are_found_at_any_depth_but_not_in_environments(viz, ramp, tmp_path):
    (tmp_path / "ml/baselines/resnet").mkdir(parents=True)
    (tmp_path / "ml/baselines/resnet/scores.json").write_text('{"format": "other"}')
    for command in ("check", "accept"):
        assert "There are no baselines" in viz(command, status=2).err
    viz("accept", ramp("src/pipes/a.py", "a"))
    for hidden in ("env", ".cache"):
        shutil.copytree(tmp_path / "src", tmp_path / hidden / "src")
    (tmp_path / "env/pyvenv.cfg").touch()
    assert "1 baseline: 1 same." in viz("check").out
    ramp("src/pipes/a.py", "a", step=2)
    assert "a / default differs" in viz("check", "src", status=1).out
    assert "There are no baselines" in viz("check", "ml", status=2).err


def test_a_baseline_whose_file_is_gone_or_damaged_fails(viz, ramp, tmp_path):
    viz("accept", ramp("a.py", "a"), ramp("b.py", "b"))
    (tmp_path / "b.py").unlink()
    assert "Its file, b.py, is gone." in viz("check", status=1).out
    viz("check", "-s", "default", status=1)
    assert "1 same, 1 removed" in viz("accept").out
    (tmp_path / "baselines/a/default.json").write_text("<<<<<<< HEAD")
    assert "is not a baseline" in viz("check", status=2).err


def junit_cases(path):
    cases = ElementTree.parse(path).iter("testcase")
    return [(case.get("classname"), case.get("name"), *(e.tag for e in case)) for case in cases]


@pytest.mark.parametrize(("source", "status"), [("import nowhere", 3), ("", 2)])
def test_a_file_that_cannot_be_loaded_stops_no_other(viz, ramp, tmp_path, source, status):
    path = ramp("a.py", "a")
    path.write_text(f"{path.read_text()}@a.schedule\ndef own(): pass")
    viz("accept", path, ramp("b.py", "b"))
    path.write_text(source)
    ramp("b.py", "b", step=2)
    printed = viz("check", "--junit", "r.xml", "--markdown", "r.md", status=status)
    assert ("import nowhere\n" in (tmp_path / "r.md").read_text()) == bool(source)
    assert "a.py failed: " in printed.err and "b / default differs" in printed.out
    assert junit_cases("r.xml") == [("b", "default", "failure"), ("a.py", "a.py", "error")]
    assert viz("check", "-s", "own", status=status).out == "1 baseline: 1 failed.\n"
    assert "1 written, 1 failed." in viz("accept", status=status).out
    assert (tmp_path / "baselines/a/own.json").exists()


def test_a_check_that_cannot_start_replaces_its_reports(viz, tmp_path):
    (tmp_path / "r.md").write_text("## halide-viz check passed")
    viz("check", "--junit", "r.xml", "--markdown", "r.md", status=2)
    assert junit_cases("r.xml") == [("halide-viz check", "halide-viz check", "error")]
    assert "There are no baselines" in (tmp_path / "r.md").read_text()


def test_pipelines_of_one_name_are_distinct_cases_in_junit(viz, ramp):
    viz("accept", ramp("one/a.py", "a"), ramp("two/a.py", "a"))
    viz("check", "--junit", "r.xml")
    assert junit_cases("r.xml") == [("one/baselines/a", "default"), ("two/baselines/a", "default")]


def test_another_tools_json_is_never_replaced(viz, ramp, tmp_path):
    theirs = tmp_path / "baselines/a/default.json"
    theirs.parent.mkdir(parents=True)
    theirs.write_text('{"score": 0.9}')
    for command in ("check", "accept"):
        assert "Move it away" in viz(command, ramp("a.py", "a"), status=2).err
    assert theirs.read_text() == '{"score": 0.9}'


def test_a_remembered_parameter_that_is_gone_is_traced_to_its_baseline(viz, ramp):
    path = ramp("a.py", "a", step="step")
    path.write_text(path.read_text().replace("a()", "a(*, step=1)"))
    viz("accept", "a.py", "--param", "step=2")
    ramp("a.py", "a", step=2)
    assert "default.json remembers --param" in viz("check", status=2).err


def test_a_figure_that_is_no_number_is_a_change(viz, ramp, tmp_path):
    viz("accept", ramp("a.py", "a"))
    path = tmp_path / "baselines/a/default.json"
    path.write_text(path.read_text().replace('"parallel_tasks": 0', '"parallel_tasks": "0"'))
    assert "parallel_tasks" in viz("check", "--full", "--margin", "5%", status=1).out


def test_a_renamed_file_takes_its_baselines_along(viz, ramp, tmp_path):
    viz("accept", ramp("a.py", "a"))
    (tmp_path / "a.py").rename(tmp_path / "b.py")
    assert "first accept it by its new name" in viz("check", status=1).out
    viz("accept", "b.py")
    assert "1 baseline: 1 same." in viz("check").out


@pytest.mark.parametrize("old_release", [False, True])
def test_files_of_one_name_keep_their_baselines_in_a_shared_folder(
    viz, ramp, tmp_path, monkeypatch, old_release
):
    denoise = ramp("denoise/pipeline.py", "denoise")
    viz("accept", denoise, "--baselines", "ci")
    if old_release:
        forget_source(tmp_path / "ci")
    before = (tmp_path / "ci/denoise/default.json").read_text()
    monkeypatch.chdir(ramp("resize/pipeline.py", "resize").parent)
    viz("accept", "pipeline.py", "--baselines", "../ci")
    viz("accept", "--baselines", "../ci", status=2 if old_release else 0)
    monkeypatch.chdir(tmp_path)
    namesake = ramp("copy/pipeline.py", "denoise", step=2)
    viz("accept", namesake, "--baselines", "ci", status=2)
    assert (tmp_path / "ci/denoise/default.json").read_text() == before

    namesake.unlink()
    assert "2 baselines: 2 same." in viz("check", "--baselines", "ci").out
    denoise.unlink()
    viz("check", "--baselines", "ci", status=1)


def test_the_gallery_is_checked_only_where_it_was_accepted(viz, tmp_path):
    harness.accept("gradient", schedules=["fused"], time_size=(16, 16), baselines="baselines")
    baseline = json.loads((tmp_path / "baselines/gradient/fused.json").read_text())
    assert baseline["source"] == "gradient"
    assert "1 baseline: 1 same." in viz("check", "-s", "fused").out
