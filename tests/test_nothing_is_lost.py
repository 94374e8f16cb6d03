"""A command replaces only what is its own, and leaves nothing that contradicts what it wrote."""

import subprocess
import sys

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

    # A copy that left the hidden file behind is still known by its contents page.
    copy = tmp_path / "copy"
    viz("record", "--out", copy, "--format", "png", "--", sys.executable, "script.py")
    (copy / ".halide-viz.json").unlink()
    viz("record", "--out", copy, "--format", "png", "--", sys.executable, "script.py")
    assert sorted(path.name for path in copy.glob("[!.]*")) == ["01-f.png", "index.html"]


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
