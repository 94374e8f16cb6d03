"""How workers start and end."""

import subprocess
import sys
import time

import psutil
import pytest

import harness
from harness.workers import pool, processes

SLEEPER = """
    import os, pathlib, time

    @harness.pipeline
    def mine():
        pathlib.Path("pid.new").write_text(str(os.getpid()))
        os.rename("pid.new", "pid")
        time.sleep(50)
"""


def test_a_worker_ends_with_a_parent_that_is_killed(cli, pipeline_file, tmp_path):
    with subprocess.Popen([*cli.command, "stats", pipeline_file(SLEEPER)], cwd=tmp_path) as parent:
        while not (tmp_path / "pid").exists() and parent.poll() is None:
            time.sleep(0.05)
        children = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
    assert int((tmp_path / "pid").read_text()) in [each.pid for each in children]
    for _ in range(400):
        children = [c for c in children if c.is_running() and c.status() != psutil.STATUS_ZOMBIE]
        time.sleep(0.05 * bool(children))
    assert not children


@pytest.mark.parametrize("kind", [processes.ForkedWorker, processes.SpawnedWorker])
def test_a_worker_is_like_a_new_process(run, monkeypatch, tmp_path, kind):
    """It has today's surroundings, and Halide's counters are where a script would find them."""
    harness.run("gradient")
    monkeypatch.setattr(pool, "start_worker", kind)
    monkeypatch.setenv("GAIN", "3")
    monkeypatch.chdir(tmp_path)
    body = """
        import os
        assert os.path.exists("mine.py")
        f[x] = hl.random_uint() * int(os.environ["GAIN"])
        return f
    """
    traced = run((2,), body)
    script = "import mine; print(mine.mine().realize([2])[1])"
    alone = subprocess.check_output([sys.executable, "-c", script])
    assert traced.outputs["f"][1] == traced.trace.stores("f").values[1] == int(alone)


def test_a_crash_on_windows_is_named():
    assert processes.describe_exit(3221225477) == "crashed with an access violation (0xC0000005)"


def test_descriptors_are_held_until_the_server_has_them_as_macos_needs(cli, tmp_path):
    """There the standard library awaits a receipt, and here it is told to do the same."""
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(
        "from multiprocessing import reduction\nreduction.ACKNOWLEDGE = True"
    )
    runs = cli.runs("stats", "gradient", env={"PYTHONPATH": str(tmp_path / "site")})
    assert len(runs) > 2 and all(run["stores"] for run in runs)
