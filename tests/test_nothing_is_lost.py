"""A command replaces only what is its own, and leaves nothing that contradicts what it wrote."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from harness.files import digest, write_file

RAMP = """
    @harness.pipeline(size=(4,))
    def ramp():
        f = hl.Func("f")
        f[x] = x * STEP
        return f
"""
SCRIPT = """
import halide as hl
f, x = hl.Func("f"), hl.Var("x")
f[x] = x
f.realize([4])
"""


def test_two_files_with_one_pipeline_name_get_a_folder_each(viz, pipeline_file, tmp_path):
    first = pipeline_file(RAMP.replace("STEP", "1"), "a/mine.py")
    second = pipeline_file(RAMP.replace("STEP", "-1"), "b/mine.py")

    def files(command, path, *options):
        return viz.runs(command, path, "--format", "png", *options)[0]["files"]

    assert files("run", first) == ["out/ramp/default.png"]
    picture = (tmp_path / "out/ramp/default.png").read_bytes()
    assert files("run", second) == ["out/ramp-2/default.png"]
    assert files("compare", second, "--no-time")[0] == "out/ramp-2/compare/animation.png"
    assert (tmp_path / "out/ramp/default.png").read_bytes() == picture
    assert files("run", first.rename(first.with_name("renamed.py"))) == ["out/ramp/default.png"]


def test_record_replaces_only_files_that_it_wrote(viz, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    site = tmp_path / "site"
    site.mkdir()
    for name in ("index.html", "01-f.png"):
        (site / name).write_text("Mine.")
    for _ in range(2):
        viz("record", "--out", "site", "--format", "png", "--", sys.executable, "script.py")
    names = sorted(path.name for path in site.glob("[!.]*"))
    assert names == ["01-f-2.png", "01-f.png", "index-2.html", "index.html"]
    assert {(site / name).read_text() for name in ("index.html", "01-f.png")} == {"Mine."}
    assert 'src="01-f-2.png"' in (site / "index-2.html").read_text()


def test_compare_leaves_no_older_animation_or_difference(viz, pipeline_file, tmp_path):
    source = RAMP.replace("STEP", "step").replace("ramp()", "ramp(*, step=1)")
    path = pipeline_file(source + "\n    @ramp.schedule(step=[1, 2])\n    def plain(): pass")
    folder = tmp_path / "out/ramp/compare"
    viz("compare", path, "--no-time", "--format", "html", status=1)
    assert (folder / "difference-plain-step-2.png").exists()
    (folder / "difference-notes.png").write_text("Mine.")
    viz("compare", path, "--no-time", "--format", "png", "-s", "plain,step=1")
    assert sorted(path.name for path in folder.glob("[ad]*")) == [
        "animation.png",
        "difference-notes.png",
    ]


def test_two_tutorial_builds_at_once_leave_a_folder_that_builds_again(cli, viz, pipeline_file):
    path = pipeline_file(RAMP.replace("STEP", "1"))
    commands = [[*cli.command, "tutorial", path, "--title", title] for title in ("One", "Two")]
    builds = [subprocess.Popen(each, cwd=cli.folder, stdout=subprocess.PIPE) for each in commands]
    printed = b"".join(build.communicate()[0] for build in builds)
    assert [build.returncode for build in builds] == [0, 0]
    assert printed.count(b"1 drawn") == printed.count(b"1 unchanged") == 1
    assert "0 drawn, 1 unchanged" in viz("tutorial", path, "--title", "Three").out


def test_one_tutorial_does_not_remove_another(viz, pipeline_file, tmp_path):
    ramp = pipeline_file(RAMP.replace("STEP", "1"), "a.py")
    slope = pipeline_file(RAMP.replace("STEP", "2").replace("ramp", "slope"), "b.py")
    first = tmp_path / "out/tutorial"
    viz("tutorial", ramp)
    before = {path: path.read_bytes() for path in first.rglob("[!.]*.*")}
    assert "out/tutorial-2/index.html" in viz("tutorial", slope).out
    assert "on other pipelines" in viz("tutorial", slope, "--out", first, status=2).err

    # The same folder, with the record that release 0.2.0 left there.
    written = json.loads((first / ".halide-viz-tutorial.json").read_text())["written"]
    entry = {"key": "", "value": [{"name": "ramp"}], "read": {"../../a.py": ""}, "written": written}
    for name in ("", "ramp"):  # It was given as a.py, or as a.py:ramp.
        old_record = {f"pipelines {digest('../../a.py', name, b'')}": entry}
        (first / ".halide-viz-tutorial.json").write_text(json.dumps(old_record))
        assert "1 unchanged.\nout/tutorial-2/index.html" in viz("tutorial", slope).out
        assert {path: path.read_bytes() for path in before} == before

    assert "2 lessons" in viz("tutorial", ramp, slope).out
    assert (first / "slope.html").exists()


def test_a_report_is_added_to_what_a_ci_step_has_written(viz, tmp_path, monkeypatch):
    summary, report = tmp_path / "summary", tmp_path / "report.md"
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    for file in (summary, report):
        file.write_text("Built.")
        viz("check", "--markdown", file, status=2)
    assert report.read_text().startswith("## halide-viz check")
    assert summary.read_text() == "Built.\n\n" + report.read_text()


def test_a_written_file_keeps_its_link_and_its_permissions(tmp_path):
    link, file = tmp_path / "link", tmp_path / "elsewhere/file"
    link.symlink_to(file)
    write_file(link, "first")
    file.chmod(0o600)
    write_file(link, "second")
    assert (link.is_symlink(), file.read_text()) == (True, "second")
    assert file.stat().st_mode & 0o777 == 0o600


def test_a_pipe_a_terminal_and_a_descriptor_are_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    write_file(pipe, "piped")
    assert (pipe.is_fifo(), os.read(reader, 99)) == (True, b"piped")

    screen, terminal = os.openpty()
    (link := tmp_path / "terminal").symlink_to(os.ttyname(terminal))
    write_file(link, "shown")
    assert (link.is_char_device(), os.read(screen, 99)) == (True, b"shown")

    with (tmp_path / "log").open("a") as log:
        print("before", end=" ", file=log, flush=True)
        write_file(Path(f"/dev/fd/{log.fileno()}"), "logged")
    assert (tmp_path / "log").read_text() == "before logged"


def test_a_file_that_leads_to_standard_output_is_printed_in_its_turn(tmp_path):
    (tmp_path / "link").symlink_to("/dev/fd/1")
    code = "from harness.files import *; print(1); write_file(Path('link'), '2'); print(3)"
    with (tmp_path / "log").open("w") as log:
        subprocess.run([sys.executable, "-c", code], cwd=tmp_path, stdout=log, check=True)
    assert (tmp_path / "log").read_text() == "1\n23\n"


def test_a_lesson_has_one_size_also_after_a_schedule_is_added(viz, pipeline_file, tmp_path):
    source = """
        @harness.pipeline
        def mine():
            f = hl.Func("f")
            f[x, y] = x + y
            return f

        @mine.schedule
        def plain(): pass
    """
    viz("tutorial", pipeline_file(source))
    strips = """
        @mine.schedule
        def strips(f): f.vectorize(x, 8).parallel(y, 32)
    """
    viz("tutorial", pipeline_file(source + strips))
    lesson = (tmp_path / "out/tutorial/mine.md").read_text()
    width, height = map(int, re.search(r"size of (\d+)×(\d+)", lesson).groups())
    stores = re.findall(r"^\| (?:plain|strips) \| \**([\d,]+)", lesson, re.M)
    assert height >= 32 and stores == [f"{width * height:,}"] * 2
    assert "0 drawn, 2 unchanged" in viz("tutorial", "mine.py").out
