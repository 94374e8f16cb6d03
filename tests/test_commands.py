"""The commands, on good input and bad."""

import json
import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import wording
from harness.cli.main import build_parser
from harness.cli.options import request_of
from harness.files import file_name
from harness.runs.out_folder import RECORD_FILE

TROUBLE = """
    import ctypes, os, time

    @harness.pipeline(size=(8, 8))
    def mine(*, limit=99):
        f, g = hl.Func("f"), hl.Func("g")
        f[x, y] = hl.require(y < limit, x + y, 1000 + y)
        g[x, y] = f[x, y] + f[x, y + 1]
        return g

    @mine.schedule
    def crashing():
        ctypes.string_at(0)

    @mine.schedule
    def hanging():
        open("pid", "w").write(str(os.getpid()))
        time.sleep(600)

    @mine.schedule
    def illegal(f, g):
        g.split(x, xo, xi, 2)
        f.vectorize(x, 2)
        f.compute_at(g, yi)

    @mine.schedule
    def misnamed(ff):
        pass

    @mine.schedule
    def raising(g):
        g.split(c, xo, xi, 2)

    @mine.schedule
    def on_gpu(g):
        g.gpu_threads(x)

    @mine.schedule
    def good(f, g):
        f.compute_at(g, y)
"""


def files_in(folder):
    return sorted(
        str(path.relative_to(folder))
        for path in folder.rglob("*")
        if path.is_file() and path.name != RECORD_FILE
    )


def test_run_gives_the_documented_json_and_files(viz, tmp_path):
    (run,) = viz.runs("run", "blur", "-s", "tiled")
    assert (run["pipeline"], run["schedule"], run["size"], run["complete"]) == (
        "blur",
        "tiled",
        [16, 16],
        True,
    )
    assert (run["stores"], run["loads"], run["peak_heap_bytes"], run["parallel_tasks"]) == (
        576,
        1728,
        0,
        0,
    )
    expected = {
        "inlined": False,
        "stores": 320,
        "loads": 768,
        "points": 288,
        "recomputed": 32,
        "updates": 0,
    }
    assert run["funcs"]["blur_x"].items() >= (expected | {"bounds": [[0, 15], [0, 17]]}).items()
    assert list(run["funcs"]) == ["src", "blur_x", "blur_y"]
    assert sorted(run["files"]) == files_in(tmp_path)
    assert {"out/blur/tiled.gif", "out/blur/tiled.png"} <= set(run["files"])


def test_stats_prints_tables_sentences_and_dot(viz):
    printed = viz(
        "stats", "blur", "-s", "tiled", "-s", "inlined", "--size", "32X8", "--cache", "1k", "--all"
    ).out
    assert "blur_x  uint16     320    768     320" in printed
    assert "inlined, 768 calls" in printed
    assert "Cache model: 1 KiB" in printed
    assert 'n0 -> n1 [label="960 loads"]' in viz("stats", "blur", "-s", "tiled", "--dot").out


def test_stats_at_the_real_size_starts_with_the_time(viz):
    lines = viz("stats", "blur", "-s", "inlined", "--time-size", "512x512").out.splitlines()
    assert lines[0] == "blur / inlined, 512×512" and lines[1].startswith("A run takes ")
    assert lines[2].startswith("blur_y takes ") and "instructions" in lines[4]


def test_stats_fits_one_screen_and_starts_with_what_matters(viz, pipeline_file):
    source = """
        @harness.pipeline(size=(16, 16))
        def chain():
            last = hl.Func("stage_number_0")
            last[x, y] = 1 / hl.f32(x + y)
            for number in range(1, 12):
                before, last = last.compute_root(), hl.Func(f"stage_number_{number}")
                last[x, y] = before[x, y] * (hl.sqrt(before[x, y]) + y if number == 5 else 2)
            return last
    """
    lines = viz("stats", pipeline_file(source)).out.splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 100
    assert lines[1] == "The first value that is not finite is stage_number_0(0, 0) = inf."
    assert lines[2].startswith("stage_number_5 takes ") and lines[5].startswith("stage_number_5 ")
    assert "peak memory" in lines[4] and "tasks" not in lines[4] and "vectors" not in lines[4]
    assert "\nblur_x     inlined       2.67 " in viz("stats", "blur", "-s", "inlined").out
    silent = viz("stats", "blur", "-s", "tiled").out
    assert silent.endswith("The costliest Func is blur_x. No rule has anything to suggest.\n")


def test_list_names_every_schedule(viz):
    (blur,) = json.loads(viz("list", "blur", "--json").out)["pipelines"]
    assert [each["name"] for each in blur["schedules"]][:4] == [
        "breadth_first",
        "inlined",
        "sliding",
        "tiled",
    ]
    assert "two rows done twice" in viz("list", "blur").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run blurr", "Did you mean 'blur'?"),
        ("run blur -s tild", "Did you mean 'tiled'? Choose from: breadth_first, inlined"),
        ("run missing.py", "There is no file missing.py"),
        ("run blur -s tiled --size 8", "blur takes 2 sizes"),
        ("run blur --size 0x4", "not a size"),
        ("run blur -s tiled --size 99999x99999", "--max-points"),
        ("run blur --format jpg", "no format 'jpg'"),
        ("run blur --frames 1M", "limit of 20,000"),
        ("run blur --frame-size 99999x99", "7680×4320"),
        ("run blur --input missing.png", "Cannot read missing.png"),
        ("run blur -s tiled --param n=1", "no parameter of blur named 'n'"),
        ("trace blur", "Name one schedule"),
        ("stats blurr", "Did you mean 'blur'?"),
        ("render missing.txt", "Cannot read missing.txt"),
        ("render missing.txt -o a.jpg", "Cannot tell the format"),
        ("record", "Give the command"),
        ("check --margin 5", "percentage"),
    ],
)
def test_bad_usage_is_named(viz, tmp_path, arguments, message):
    assert message in viz(*arguments.split(), status=2).err
    assert files_in(tmp_path) == []


def test_each_failure_is_explained_and_the_rest_still_run(viz, pipeline_file, tmp_path):
    path = pipeline_file(TROUBLE)
    result = viz("run", path.name, "--timeout", "8", "--format", "png", "--json", status=3)
    errors = {run["schedule"]: run["error"] for run in json.loads(result.out)["runs"]}
    lines = path.read_text().splitlines()
    for schedule, message, line in [
        ("crashing", "crashed with SIGSEGV", "    ctypes.string_at(0)"),
        ("hanging", "still building after 8 seconds", "    time.sleep(600)"),
        ("illegal", "invalid location", "    f.compute_at(g, yi)"),
        ("raising", "could not find split dimension", "    g.split(c, xo, xi, 2)"),
    ]:
        assert message in errors[schedule]
        assert f"mine.py:{lines.index(line) + 1}\n{line}" in errors[schedule]
        assert errors[schedule] in result.err
    assert "Did you mean 'f'? Choose from: f, g" in errors["misnamed"]
    assert "must be inside a GPU block loop" in errors["on_gpu"]
    assert files_in(tmp_path / "out") == ["mine/good.png"]


@pytest.mark.parametrize("encoding", ["binary", "text"])
def test_a_failure_midway_is_animated_and_spares_earlier_output(
    viz, pipeline_file, tmp_path, encoding
):
    earlier = tmp_path / "out/mine/good.gif"
    earlier.parent.mkdir(parents=True)
    earlier.write_bytes(b"earlier")
    options = "-s", "good", "--param", "limit=3", "--format", "gif", "--encoding", encoding
    (run,) = viz.runs("run", pipeline_file(TROUBLE), *options, status=3)
    assert "Requirement Failed" in run["error"] and "1003" in run["error"]
    assert (run["complete"], run["funcs"]["g"]["stores"]) == (False, 16)
    assert run["files"] == ["out/mine/good.failed.gif"]
    assert earlier.read_bytes() == b"earlier"


@pytest.mark.parametrize(
    ("source", "status", "message"),
    [
        ("def broken(:", 2, "SyntaxError"),
        ("import absent_module", 3, "ModuleNotFoundError"),
        ("", 2, "halide-viz record -- python mine.py"),
        ("@harness.pipeline()\ndef mine(): pass", 3, "must return a defined Func"),
        ("raise SystemExit(4)", 3, "sys.exit(4)"),
    ],
)
def test_a_broken_file_is_explained(viz, pipeline_file, source, status, message):
    assert message in viz("stats", pipeline_file(source), status=status).err


def test_a_file_has_neighbours_several_pipelines_and_a_main(viz, pipeline_file):
    pipeline_file("SCALE = 3", "my folder/neighbour.py")
    source = """
        from neighbour import SCALE

        @harness.pipeline(size=(SCALE,))
        def first():
            ramp = hl.Func()
            ramp[x] = x
            return ramp

        @first.schedule
        def by_variable(ramp):
            ramp.vectorize(x, 3)

        second = harness.pipeline(size=(5,))(lambda: first())

        if __name__ == "__main__":
            raise SystemExit("not for the harness")
    """
    path = pipeline_file(source, "my folder/random.py")
    assert [(run["stores"], run["vector_width"]) for run in viz.runs("stats", path)] == [
        (3, 3),
        (5, 1),
    ]
    assert [run["pipeline"] for run in viz.runs("stats", f"{path}:first")] == ["first"]
    assert files_in(path.parent) == ["neighbour.py", "random.py"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_process_and_no_file(cli, pipeline_file, tmp_path, stop):
    (tmp_path / "temporary").mkdir()
    command = [*cli.command, "run", pipeline_file(TROUBLE), "-s", "hanging"]
    environment = os.environ | {"TMPDIR": str(tmp_path / "temporary")}

    def restore_sigint():  # A shell that runs the tests in the background ignores it.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        command, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, preexec_fn=restore_sigint
    ) as process:
        while not ((tmp_path / "pid").exists() and (worker := (tmp_path / "pid").read_text())):
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(stop)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == 128 + stop
    with pytest.raises(ProcessLookupError):
        os.kill(int(worker), 0)
    assert files_in(tmp_path) == ["mine.py", "pid"]


def test_a_command_that_fails_still_delivers_its_output(cli, pipeline_file):
    path, buffered = pipeline_file(TROUBLE), {"PYTHONUNBUFFERED": ""}
    traced = cli("trace", path, "-s", "good", "--param", "limit=3", status=3, env=buffered)
    assert traced.out.count("Store g.0") == 16 and traced.out.endswith("End pipeline g.0()\n")


def test_a_closed_pipe_ends_the_trace_quietly(cli):
    command = [*cli.command, "trace", "blur", "-s", "tiled", "--size", "512x512"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"Begin pipeline blur_y")
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141


@pytest.mark.parametrize("name", ["a.gif", "a.mp4", "a.png"])
def test_a_write_that_runs_out_of_room_keeps_the_earlier_file(cli, viz, tmp_path, name):
    (tmp_path / "trace.txt").write_text("".join(f"Store f.0({x}) = {x}\n" for x in range(30)))
    viz("render", "trace.txt", "-o", name, "--frames", "3")
    earlier = (tmp_path / name).read_bytes()

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    command = [*cli.command, "render", "trace.txt", "-o", name]
    result = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, preexec_fn=limit_files
    )
    assert (result.returncode, f"Cannot write {name}" in result.stderr) == (2, True), result.stderr
    assert (files_in(tmp_path), (tmp_path / name).read_bytes()) == ([name, "trace.txt"], earlier)
    assert "Cannot write" in viz("render", "trace.txt", "-o", f"trace.txt/{name}", status=2).err


def test_a_full_temporary_folder_is_named(cli, tmp_path):
    (tmp_path / "trace.txt").write_text("Store f.0(1) = 1\n" * 600_000)
    result = subprocess.run(
        [*cli.command, "stats", tmp_path / "trace.txt"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 18, 1 << 18)),
    )
    assert (result.returncode, "Set TMPDIR" in result.stderr) == (2, True), result.stderr


def test_two_runs_into_one_folder(cli, tmp_path):
    command = [*cli.command, "run", "gradient", "-s", "tiled", "--format", "gif", "--frames", "9"]
    runs = [subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [run.wait() for run in runs] == [0, 0]
    assert files_in(tmp_path) == ["out/gradient/tiled.gif"]
    assert (tmp_path / "out/gradient/tiled.gif").read_bytes().endswith(b";")


def test_without_libgl_only_drawing_fails(cli, tmp_path):
    (tmp_path / "cv2.py").write_text(
        "raise ImportError('libGL.so.1: cannot open shared object file')"
    )
    broken = {"PYTHONPATH": str(tmp_path)}
    cli("accept", "blur", "-s", "tiled", "--baselines", "b", env=broken)
    cli("stats", "-", stdin=b"Store f.0(1) = 1", env=broken)
    (line,) = cli("run", "blur", status=2, env=broken).err.splitlines()
    assert "apt install libgl1" in line


def test_every_command_has_an_example_that_parses(viz):
    parser = build_parser()
    commands = parser._subparsers._group_actions[0].choices
    assert len(commands) >= 9
    for name in commands:
        example = viz(name, "--help").out.split("example:")[1].split()
        assert example[:2] == ["halide-viz", name]
        parser.parse_args(example[1:])
    assert "Halide 21" in viz("--version").out


def test_names_never_leave_their_folder_or_collide():
    names = [
        "..",
        ".",
        "",
        "../up",
        "/root",
        "a/b",
        "a-b",
        "a\\b",
        "CON",
        "x" * 300,
        "x" * 301,
        "-rf",
        "é",
    ]
    spelled = [file_name(name) for name in names]
    assert len(set(spelled)) == len(names)
    for each in spelled:
        assert (Path("out") / each).parent == Path("out")
        assert 0 < len(each) < 80 and "." not in each


def test_an_error_of_ours_has_its_own_exit_code_and_a_traceback_on_request(viz, monkeypatch):
    monkeypatch.setattr("harness.cli.list.gallery_names", lambda: 1 // 0)
    quiet = viz("list", status=4).err
    assert "ZeroDivisionError" in quiet and "--verbose" in quiet and "Traceback" not in quiet
    for arguments in (["list", "--verbose"], ["-v", "list"]):
        assert 'list.py", line' in viz(*arguments, status=4).err


def test_a_sweep_over_functions_vars_and_objects(viz, pipeline_file):
    path = pipeline_file("""
        @harness.pipeline(size=(4, 4))
        def mine():
            f = hl.Func("f")
            f[x, y] = x + y
            return f

        def narrow(f): f.vectorize(x, 2)
        def wide(f): f.vectorize(x, 4)

        @mine.schedule(how=[narrow, wide])
        def named(f, how): how(f)

        @mine.schedule(how=[lambda f: f.vectorize(x, 4), lambda f: None])
        def nameless(f, how): how(f)

        @mine.schedule(along=[x, y])
        def one(f, along): f.vectorize(along, 2)

        @mine.schedule(order=[(x, y), (y, x)])
        def loops(f, order): f.reorder(*order)
    """)
    assert {run["schedule"]: run["vector_width"] for run in viz.runs("stats", path)} == {
        "named,how=narrow": 2,
        "named,how=wide": 4,
        "nameless,how=1": 4,
        "nameless,how=2": 1,
        "one,along=x": 2,
        "one,along=y": 2,
        "loops,order=xxy": 1,
        "loops,order=yxx": 1,
    }


def test_verbose_shows_a_workers_traceback(viz, pipeline_file):
    path = pipeline_file("def helper(): return 1 // 0\nhelper()")
    assert "Traceback" not in viz("list", path, status=3).err
    assert ", in helper\n" in viz("list", path, "--verbose", status=3).err


def test_a_time_that_rounds_up_takes_the_next_unit():
    assert [*map(wording.duration, (0.0009997, 0.9997, 0.000999))] == ["1 ms", "1 s", "999 µs"]


def test_a_repeated_format_adds_up():
    formats = (
        build_parser().parse_args(["run", "blur", *words.split()]).format
        for words in ("", "--format png", "--format png --format html,png")
    )
    assert [*formats] == [["gif", "png", "html"], ["png"], ["png", "html"]]


def test_a_repeated_sweep_adds_up():
    options = build_parser().parse_args(["run", "blur", "--sweep", "n=1,2", "--sweep", "n=4"])
    assert request_of(options).sweeps == {"n": ["1", "2", "4"]}


def test_a_closed_standard_input_is_no_trace(cli):
    result = subprocess.run(
        [*cli.command, "stats", "-"], capture_output=True, preexec_fn=lambda: os.close(0)
    )
    assert (result.returncode, b"nothing is piped in" in result.stderr) == (2, True)
