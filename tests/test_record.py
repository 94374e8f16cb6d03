"""Programs that know nothing of the harness."""

import json
import subprocess
import sys

import psutil

SCRIPT = """\
import sys
import halide as hl
import numpy as np

x, y, c = hl.vars("x y c")
print("before")

rgb = hl.Func("rgb")
rgb[x, y, c] = x + y + c
rgb.reorder(c, x, y).bound(c, 0, 3).vectorize(c).parallel(y)
rgb.trace_stores()
rgb.compile_jit(hl.get_host_target())
print(np.asarray(rgb.realize([2, 4, 3], hl.get_host_target())).sum())

big = hl.Func("big")
big[x, y] = x
big.realize(hl.Buffer(hl.Int(32), [300, 300]))

def local_input():
    return hl.Func(hl.Buffer(np.arange(1 << 20, dtype=np.int32), name="table"))

src = hl.ImageParam(hl.Int(32), 1, "src")
half, pair = hl.Func("half"), hl.Func("pair")
half[x] = src[x] + local_input()[x]
pair[x] = half[x] + half[x + 1]
half.compute_root()
result = np.zeros(4, np.int32)
pair.compile_to_callable([src])(np.ones(5, np.int32), result)
print(result.tolist())

short = hl.Func("short")
short[x] = x
short.vectorize(x, 8).realize([3])
sys.exit(int(sys.argv[1]))
"""


def test_every_run_of_a_script_is_true_and_its_output_is_untouched(cli, tmp_path):
    (tmp_path / "lesson.py").write_text(SCRIPT)
    options = (
        "--max-values",
        "10k",
        "--frames",
        "3",
        "--out",
        "o",
        "--",
        sys.executable,
        "lesson.py",
        "7",
    )
    result = cli("record", "--json", *options, status=7)
    rgb, big, pair, short = json.loads(result.out)["runs"]
    assert "End pipeline rgb.0()\n72\n[3, 5, 7, 9]\n" in result.err
    assert (rgb["points"], rgb["parallel_tasks"], rgb["complete"]) == (24, 4, True)
    assert (big["stores"], big["complete"]) == (10_000, False)
    assert "10,000 of its 90,000" in big["incomplete_because"][0]
    assert (pair["peak_heap_bytes"], pair["size"], pair["complete"]) == (20, [4], True)
    assert "enlarged short from 3 to 8" in short["remarks"][0]
    index = (tmp_path / "o/index.html").read_text()
    for run in (rgb, big, pair, short):
        assert all(
            (tmp_path / name).exists() and name.removeprefix("o/") in index for name in run["files"]
        )


def test_later_runs_are_counted_and_a_child_process_is_traced(cli, tmp_path):
    (tmp_path / "lesson.py").write_text(SCRIPT)
    (tmp_path / "parent.py").write_text(
        "import subprocess, sys; subprocess.run([sys.executable, 'lesson.py', '0'])"
    )
    result = cli("record", "--max-runs", "1", "--format", "png", "--", sys.executable, "parent.py")
    assert result.out.startswith("before\nBegin pipeline rgb")
    assert "first 1 of 4 runs" in result.err
    assert (tmp_path / "out/parent/01-rgb.png").exists()


def test_silence_gets_its_likely_reason(viz):
    assert (
        "never realized a pipeline"
        in viz("record", "--", sys.executable, "-c", "pass", status=2).err
    )
    assert "trace_all" in viz("record", "--", "true", status=2).err
    assert "exited with status 1" in viz("record", "--", "false", status=1).err
    assert "Cannot run absent" in viz("record", "--", "absent", status=2).err


def test_processes_that_run_pipelines_at_once_take_turns(viz, tmp_path):
    (tmp_path / "pool.py").write_text("""
import multiprocessing
import halide as hl

def work(_):
    f, (x, y) = hl.Func("f"), hl.vars("x y")
    f[x, y] = x + y
    f.realize([300, 300])

if __name__ == "__main__":
    with multiprocessing.Pool(2) as pool:
        pool.map(work, range(4), 1)
""")
    runs = viz.runs("record", "--format", "png", "--", sys.executable, "pool.py")
    assert [(run["stores"], run["complete"]) for run in runs] == [(90_000, True)] * 4


def test_being_terminated_ends_the_programs_children_too(cli, tmp_path):
    command = [*cli.command, "record", "--", "sh", "-c", "sleep 100 & echo $!; wait"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as recorder:
        child = psutil.Process(int(recorder.stdout.readline()))
        recorder.terminate()
        assert recorder.communicate(timeout=30)[0] == b""  # The child held this pipe open.
    assert not child.is_running() or child.status() == psutil.STATUS_ZOMBIE
