"""Programs that know nothing of the harness."""

import json
import os
import signal
import subprocess
import sys
import textwrap

import psutil
from conftest import PRELUDE

from harness.workers.processes import signals_deferred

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
    assert "<p>lesson.py, line " in index and "<pre>produce rgb:\n" in index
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


def test_identical_runs_of_several_processes_are_counted(viz, tmp_path):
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
    assert [(run["stores"], run["identical_runs"]) for run in runs] == [(90_000, 4)]


def test_being_terminated_ends_the_programs_children_too(cli, tmp_path):
    command = [*cli.command, "record", "--", "sh", "-c", "sleep 100 & echo $!; wait"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as recorder:
        child = psutil.Process(int(recorder.stdout.readline()))
        recorder.terminate()
        assert recorder.communicate(timeout=30)[0] == b""  # The child held this pipe open.
    assert not child.is_running() or child.status() == psutil.STATUS_ZOMBIE


def test_ctrl_c_ends_the_program_in_its_own_way_and_keeps_its_runs(cli, tmp_path):
    script = """
        import time

        hl.evaluate(hl.Expr(1))
        try:
            print("ready", flush=True)
            time.sleep(100)
        finally:
            time.sleep(0.2)
            print("tidied")
    """
    (tmp_path / "film.py").write_text(PRELUDE + textwrap.dedent(script))
    command = [*cli.command, "record", "--format", "png", "--", sys.executable, "-m", "film"]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as recorder:
        assert recorder.stdout.readline() == b"ready\n"
        os.killpg(recorder.pid, signal.SIGINT)
        assert recorder.communicate(timeout=120)[0].startswith(b"tidied\n")
    assert recorder.returncode == 130 and (tmp_path / "out/film/index.html").exists()


def record(viz, tmp_path, script, *options):
    """What the script prints alone, what it prints when recorded, and its runs."""
    (tmp_path / "script.py").write_text(PRELUDE + textwrap.dedent(script))
    alone = subprocess.run(
        [sys.executable, "script.py"], capture_output=True, text=True, check=True
    )
    result = viz("record", "--json", "--format", "png", *options, "--", sys.executable, "script.py")
    return alone.stdout, result.err, json.loads(result.out)["runs"]


def test_a_script_gets_just_what_it_gets_alone(viz, tmp_path):
    script = """
        values = np.ones(64, np.float32)
        values[0] = 2**24
        total, r = hl.Func("total"), hl.RDom([(0, 64)])
        total[()] = hl.f32(0)
        total[()] += hl.Buffer(values, name="values")[r.x]
        total.update().atomic().vectorize(r.x, 8)
        print(float(np.asarray(total.realize())))

        table, noisy = hl.Func("table"), hl.Func("noisy")
        table[x] = x * x
        table.compute_root().memoize()
        noisy[x] = hl.print(table[x] + hl.random_float(), "once")
        noisy.realize([2])
        noisy.realize(hl.Buffer.make_bounds_query(hl.Float(32), [2]))
        print(hl.evaluate(hl.random_float()), flush=True)
    """
    alone, recorded, runs = record(viz, tmp_path, script)
    assert float(alone.split()[0]) > 2**24 and alone.count("once") == 2
    assert alone in recorded and recorded.count("once") == 2
    assert [run["pipeline"] for run in runs] == ["total", "noisy", "evaluate_func_1"]
    assert runs[0]["vector_width"] == 8
    assert ["empty memoize cache" in str(run["remarks"]) for run in runs] == [False, True, False]


def test_a_line_that_compiles_again_and_again_is_told_from_one_that_does_not(viz, tmp_path):
    script = """
        def ramp():
            f = hl.Func()
            f[x] = x * 2
            return f

        for _ in range(3):
            ramp().realize([64])
        kept = ramp()
        for size in (8, 8, 9):
            kept.realize([size])
    """
    *_, (rebuilt, reused, larger) = record(viz, tmp_path, script)
    (diagnosis,) = rebuilt["diagnoses"]
    assert (diagnosis["cause"], diagnosis["line"]) == ("recompiled", "script.py:15")
    assert "3 times" in diagnosis["text"]
    assert [run["identical_runs"] for run in (rebuilt, reused, larger)] == [3, 2, 1]
    assert reused["diagnoses"] == [] and reused["compile_seconds"] > 0


def test_a_cut_run_says_nothing_of_a_func_that_it_never_reached(viz, tmp_path):
    script = """
        f, late, g = hl.funcs("f late g")
        f[x] = x * x
        late[x] = f[x] * 3
        g[x] = late[x] + late[x + 1]
        f.compute_root()
        g.realize([64])
    """
    *_, (run,) = record(viz, tmp_path, script, "--max-values", "20")
    assert not run["complete"]
    assert not [each for each in run["findings"] if "late" in each or "twice" in each]


def test_schedules_that_differ_only_in_unnamed_vars_are_different_runs(viz, tmp_path):
    script = """
        for order in (1, -1, 1):
            x, y, f, g, r = hl.Var(), hl.Var(), hl.Func(), hl.Func("g"), hl.RDom([(0, 2)])
            src = hl.BoundaryConditions.repeat_edge(hl.Buffer(np.ones((4, 4), np.int32)))
            f[x, y] = hl.sum(src[x + r.x, y] * (x + y) * (x + y))
            g[x, y] = f[x, y]
            f.in_(g).compute_root().reorder(*[x, y][::order])
            exec("g.realize([4, 4])", {"g": g})
    """
    *_, runs = record(viz, tmp_path, script)
    assert [run["identical_runs"] for run in runs] == [2, 1]


def test_a_loop_over_a_film_does_not_hold_all_its_frames(viz, tmp_path):
    script = """
        import weakref

        frames = []
        for _ in range(9):
            frame = np.zeros(100 << 20, np.uint8)
            hl.Buffer(frame[:64])
            frames.append(weakref.ref(frame))
        del frame
        print("held:", sum(each() is not None for each in frames))
        hl.evaluate(hl.Expr(1))
    """
    assert "held: 3" in record(viz, tmp_path, script)[1]


def test_a_script_may_look_for_halide_first_and_let_go_of_a_callable(viz, tmp_path):
    (tmp_path / "careful.py").write_text(
        textwrap.dedent("""
        import importlib.util, weakref
        assert importlib.util.find_spec("halide")
        import halide as hl, numpy as np
        f, x = hl.Func("f"), hl.Var("x")
        f[x] = x
        compiled = f.compile_to_callable([])
        compiled(np.zeros(4, np.int32))
        gone = weakref.ref(compiled)
        del compiled
        assert gone() is None
        """)
    )
    (run,) = viz.runs("record", "--format", "png", "--", sys.executable, "careful.py")
    assert (run["stores"], run["peak_bytes"], run["error"]) == (4, 0, None)


def test_a_call_that_fails_in_the_script_is_never_shown_as_a_success(viz, tmp_path):
    script = """
        import traceback

        src, f = hl.ImageParam(hl.Int(32), 1, "src"), hl.Func("f")
        f[x] = src[x]
        for func, bound in ((hl.Func("undefined"), 0), (f, 0), (f, 2), (f, 3)):
            if bound:
                src.set(hl.Buffer(np.ones(bound, np.int32)))
            try:
                func.realize([3])
            except hl.HalideError:
                print(traceback.format_exc(), flush=True)
    """
    alone, recorded, (short, whole) = record(viz, tmp_path, script)
    assert alone in recorded and alone.count("Traceback") == 3
    assert "cannot trace f: The program's own call failed: Buffer argument src is null" in recorded
    assert "beyond the max" in short["incomplete_because"][0] and whole["complete"]


def test_each_way_to_name_an_output_is_traced_or_explained(viz, tmp_path):
    script = """
        f, scalar, kept = hl.funcs("f scalar kept")
        f[x, y], scalar[()], kept[x] = x + y, 7, hl.undef(hl.Int(32))
        kept[x] += 1
        f.realize(np.array([4, 3]))
        f.realize([0, 3])
        f.realize(map(int, "43"))
        scalar.compile_to_callable([])(np.zeros((), np.int32))
        for func, shape in ((f, (2, 2)), (kept, 2)):
            out = hl.Buffer(np.full(shape, 9, np.int32))
            for _ in range(2):
                func.realize(out)
    """
    _, recorded, runs = record(viz, tmp_path, script)
    found = [(run["pipeline"], run["points"], run["identical_runs"]) for run in runs]
    assert found == [("f", 12, 1), ("scalar", 1, 1), ("f", 4, 2), ("kept", 2, 1), ("kept", 2, 1)]
    assert "has no points" in recorded and "cannot copy the pipeline" in recorded
    assert "--max-runs" not in recorded


def test_a_schedule_that_halide_did_not_compile_is_pointed_out(viz, tmp_path):
    script = """
        f, g = hl.funcs("f g")
        g[x] = hl.print(x, "computed")
        f[x] = g[x] + g[x + 1]
        f.realize([4])
        f.realize([4])
        g.compute_root()
        f.realize([4])
        hl.Pipeline(f).realize([4])
        f.unroll(x, 2).compile_jit()
        f.realize([4])
    """
    alone, _, runs = record(viz, tmp_path, script)
    assert alone.count("computed") == 8 + 8 + 8 + 5 + 5
    stale = ["earlier code" in " ".join(run["remarks"]) for run in runs]
    assert stale == [False, False, True, False, False]


def test_a_callable_may_read_a_read_only_array(viz, tmp_path):
    script = """
        src, f = hl.ImageParam(hl.UInt(8), 1, "src"), hl.Func("f")
        f[x] = src[x]
        f.compile_to_callable([src])(np.frombuffer(b"abc", np.uint8), np.zeros(3, np.uint8))
    """
    assert [run["loads"] for run in record(viz, tmp_path, script)[2]] == [3]


def test_a_run_that_crashes_the_script_is_named(viz, tmp_path):
    script = """
        f, table = hl.Func("f"), hl.Buffer(np.zeros(2, np.int32))
        f[x] = table[hl.unsafe_promise_clamped(x << 24, 0, 1)]
        f.realize([127])
    """
    (tmp_path / "script.py").write_text(PRELUDE + textwrap.dedent(script))
    result = viz("record", "--format", "png", "--", sys.executable, "script.py", status=139)
    assert "script crashed with SIGSEGV" in result.err
    assert "The pipeline crashed with SIGSEGV" in result.err + result.out
    assert "no trace events" not in result.err


def test_a_signal_waits_until_the_program_is_known():
    steps, earlier = [], signal.signal(signal.SIGTERM, lambda *_: steps.append("signal"))
    with signals_deferred():
        signal.raise_signal(signal.SIGTERM)
        steps.append("started")
    signal.signal(signal.SIGTERM, earlier)
    assert steps == ["started", "signal"]


def test_the_program_keeps_its_threads_for_numpy(cli, monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    script = "import os; print(os.environ.get('OPENBLAS_NUM_THREADS'))"
    assert cli("record", "--", sys.executable, "-c", script, status=2).out == "None\n"


def test_outputs_have_the_size_of_the_call_whatever_their_estimates(viz, tmp_path):
    script = """
        full, half = hl.funcs("full half")
        full[x], half[x] = x, 2 * x
        full.set_estimates([(0, 640)]), half.set_estimates([(0, 320)])
        hl.Pipeline([full, half]).realize([8])
    """
    (run,) = record(viz, tmp_path, script)[2]
    assert [each["stores"] for each in run["funcs"].values()] == [8, 8]
