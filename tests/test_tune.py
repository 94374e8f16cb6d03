"""What `tune` promises of its result. How fast that result is belongs to benchmarks/tuning.py."""

import json
import os
import signal
import subprocess
from dataclasses import replace
from pathlib import Path

import imageio.v3 as imageio
import pytest

import harness
from harness.runs.requests import build_request
from harness.runs.variants import find_variants
from harness.schedule.code import as_code
from harness.schedule.design import MOVES, Design
from harness.schedule.directives import Var, tail
from harness.schedule.editing import Calls
from harness.tuning.candidates import Candidate
from harness.tuning.race import gains
from harness.tuning.search import Search
from harness.tuning.steps import measure_steps, reason_for
from harness.tuning.trials import Trials
from harness.workers.pool import Workers

# With no schedule this does forty times the work that it needs, so any sound guess beats it.
CHAIN = """
@harness.pipeline(size=(32, 32), time_size=(512, 512))
def chain(width, height):
    src = harness.image("src", hl.Float(32), (width + 4, height + 4))
    root, wide, tall, out = hl.funcs("root wide tall out")
    root[x, y] = hl.sqrt(hl.exp(src[x, y]) + 1)
    wide[x, y] = sum(root[x + n, y] for n in range(5))
    tall[x, y] = sum(wide[x, y + n] for n in range(5))
    out[x, y] = tall[x, y] / 25
    {}
    return out
"""
GENERATOR = """
@hl.generator(name="chain")
class Chain:
    src = hl.InputBuffer(hl.Float(32), 2)
    out = hl.OutputBuffer(hl.Float(32), 2)

    def generate(self):
        root, wide = hl.funcs("root wide")
        root[x, y] = hl.sqrt(hl.exp(self.src[x, y]) + 1)
        wide[x, y] = sum(root[x + n, y] for n in range(5))
        self.out[x, y] = sum(wide[x, y + n] for n in range(5))
        self.out.set_estimates([(0, 512), (0, 512)])
"""
UNNAMED = """
def wide(f):
    g = hl.Func()
    g[x, y] = sum(f[x + n, y + n] for n in range(5))
    return g

@harness.pipeline(size=(32, 32), time_size=(512, 512))
def chain(width, height):
    luma = hl.Func("y")
    luma[x, y] = hl.sqrt(hl.exp(harness.image("src", hl.Float(32), (width + 8, height + 8))[x, y]))
    return wide(wide(luma))
"""
CPP = """
#include "Halide.h"
using namespace Halide;
class Chain : public Generator<Chain> {
public:
    Input<Buffer<float, 2>> src{"src"};
    Output<Buffer<float, 2>> out{"out"};
    Func smooth(Func f) {
        Func hidden("hidden");
        hidden(x, y) = f(x, y) + f(x + 1, y) + f(x + 2, y) + f(x + 3, y) + f(x + 4, y);
        return hidden;
    }
    Func total(Func f) {
        Func last("last");
        RDom r(0, 5);
        last(x, y) = sum(f(x, y + r));
        return last;
    }
    void generate() {
        Func root("root");
        root(x, y) = sqrt(exp(src(x, y)) + 1);
        out = total(smooth(root));
        out.set_estimates({{0, 512}, {0, 512}});
        // SCHEDULE
    }
    Var x, y;
};
HALIDE_REGISTER_GENERATOR(Chain, chain)
"""
SHAPES = {
    "product": """
        a, b = (harness.image(name, hl.Float(32), (256, 256)) for name in "ab")
        k = hl.RDom([(0, 256)])
        f[x, y] += a[k, y] * b[x, k]
        out[x, y] = f[x, y]
    """,
    "rows": """
        src, k = harness.image("src", hl.Int(32), (1024, height)), hl.RDom([(0, 1024)])
        f[y] = 0
        f[y] += src[k, y]
        out[x, y] = src[x, y] - f[y]
    """,
    "histogram": """
        src, r = harness.image("src", hl.UInt(8), (1024, 1024)), hl.RDom([(0, 1024), (0, 1024)])
        f[x] = 0
        f[src[r.x, r.y]] += 1
        out[x, y] = f[src[x, y]]
    """,
    "transpose": """
        out[x, y] = harness.image("src", hl.Float(32), (height, width))[y, x]
    """,
    "scan": """
        src, r = harness.image("src", hl.Int(32), (width, 256)), hl.RDom([(1, 255)])
        f[x, y] = src[x, y]
        f[x, r] += f[x, r - 1]
        out[x, y] = f[x, hl.min(y, 255)]
    """,
    "total": """
        src = harness.image("src", hl.Int(32), (3, 256, 256))
        r = hl.RDom([(0, 3), (0, 256), (0, 256)])
        out[x, y] = src[1, x % 256, y % 256] - hl.sum(src[r.x, r.y, r.z] * src[r.x, r.y, r.z] + 1)
    """,
    "decay": """
        src, k = harness.image("src", hl.Float(32), (1024, height)), hl.RDom([(0, 1024)])
        f[y] = 0.0
        f[y] = f[y] * 0.9 + src[k, y]
        out[x, y] = src[x, y] - f[y]
    """,
    "warp": """
        src = hl.BoundaryConditions.repeat_edge(harness.image("src", hl.Int(32), (width, height)))
        f[x, y] = src[x + src[x, y], y] * 3 / 7
        out[x, y] = sum(f[x + n, y + m] for n in range(4) for m in range(4))
    """,
    "slice": """
        f[x, y, c] = x + y + c
        out[x, y] = hl.lambda_func(x, y, f[x, y, 1])[x, y] * 2
    """,
    "pyramid": """
        src = hl.BoundaryConditions.repeat_edge(harness.image("src", hl.Float(32), (width, height)))
        f[x, y] = sum(src[2 * x + n, 2 * y + m] for n in range(3) for m in range(3))
        out[x, y] = src[x, y] - f[x / 2, y / 2] - f[(x + 1) / 2, (y + 1) / 2]
    """,
}


@pytest.fixture
def trials_of():
    with Workers() as workers:

        def make(path):
            request = build_request([])
            return Trials(workers, find_variants(workers, path, request)[0], request, fresh=False)

        yield make


def shape_file(pipeline_file, name):
    body = "".join(f"    {line.strip()}\n" for line in SHAPES[name].strip().splitlines())
    header = "@harness.pipeline(size=(32, 32), time_size=(256, 256))\ndef mine(width, height):\n"
    return pipeline_file(f"{header}    f, out = hl.funcs('f out')\n{body}    return out\n")


@pytest.mark.parametrize(
    "source",
    [CHAIN.format(""), CHAIN.format("out.unroll(x, 2)"), GENERATOR, UNNAMED],
    ids=["unscheduled", "scheduled in place", "Generator", "unnamed Funcs"],
)
def test_the_schedule_can_be_appended_and_gives_the_same_output(cli, pipeline_file, source):
    path = pipeline_file(source)
    before = path.read_text()
    found = json.loads(cli("tune", path, "--budget", 2, "--format", "png", "--json").out)

    assert path.read_text() == before
    times = [found["start_seconds"], *(step["seconds"] for step in found["steps"])]
    assert len(times) > 1
    assert times == sorted(times, reverse=True)
    assert found["seconds"] == times[-1]
    assert 0 < found["floor_seconds"] < found["start_seconds"]
    assert all(step["why"] and step["code"] for step in found["steps"])
    folder = cli.folder / "out/chain/tune"
    assert (folder / "schedule.py").read_text() == found["schedule"]
    assert "natural_vector_size" in found["schedule"]
    report = (folder / "report.html").read_text()
    for number in range(1, len(times)):
        assert f"step-{number}.png" in report
        assert imageio.imread(folder / f"step-{number}.png").std() > 5

    tuned = pipeline_file("", "tuned.py")
    tuned.write_text(before + found["schedule"])
    runs = cli.runs("compare", tuned, "--format", "png", "--time-size", "256x256")
    assert [run["matches"] for run in runs] == [True, True] and runs[1]["schedule"] == "tuned"
    assert runs[1]["vector_share"] == 1


def test_the_cpp_schedule_compiles_in_place_and_reaches_a_helpers_funcs(cli):
    path = cli.folder / "chain.cpp"
    path.write_text(CPP)
    cli("tune", path, "--budget", 2, "--format", "png")
    schedule = (cli.folder / "out/chain/tune/schedule.cpp").read_text()
    assert "natural_vector_size(Float(32))" in schedule

    tuned = cli.folder / "tuned.cpp"
    tuned.write_text(CPP.replace("// SCHEDULE", schedule))
    runs = cli.runs("compare", path, tuned, "--format", "png", "--time-size", "256x256")
    assert [run["matches"] for run in runs] == [True, True]
    assert runs[1]["vector_share"] == 1


@pytest.mark.parametrize(
    ("shape", "moves"),
    [
        ("product", {"compute_at", "unroll", "parallel"}),
        ("rows", {"rfactor", "vectorize"}),
        ("histogram", {"rfactor", "parallel"}),
        ("transpose", {"in", "unroll"}),
        ("scan", {"vectorize", "parallel"}),
        ("total", {"rfactor", "parallel"}),
        ("decay", {"vectorize", "parallel"}),
        ("warp", {"compute_at"}),
        ("slice", {"vectorize"}),
        ("pyramid", {"vectorize", "parallel"}),
    ],
)
def test_the_first_guess_has_an_experts_moves_and_the_same_output(
    trials_of, pipeline_file, shape, moves
):
    trials = trials_of(shape_file(pipeline_file, shape))
    guess = Candidate(tuple(Design(trials.anatomy).schedule))
    assert moves <= {each.verb for each in guess.schedule}
    assert all(extent <= 128 for extent in trials.smallest_size(guess))


def test_the_tuning_lesson_shows_the_steps_to_the_first_guess(trials_of):
    trials = trials_of("edges")
    anatomy, names = replace(trials.anatomy, vector_bytes=32, registers=16), trials.survey.names
    before = ()
    for count, name in enumerate(["stored", "vectorized", "parallel", "tuned"], 1):
        step = Design(anatomy, allowed=MOVES[:count]).schedule
        shown = harness.run("edges", name).trace.code
        code = as_code(step, names).replace("float32_lanes)", "8)")
        assert shown.source.splitlines() == [s for s in code.splitlines() if " = " not in s]
        assert shown.caption == reason_for(step, before, names)
        before = step


def test_threads_are_given_up_only_for_a_gain_and_the_step_says_so(trials_of):
    trials = trials_of("edges")
    serial, threaded = (tuple(Design(trials.anatomy, allowed=MOVES[:n]).schedule) for n in (2, 3))
    search = Search(trials, 1, lambda *_: None)
    search.leaders.append(Candidate(threaded))
    assert [search._pays(Candidate(serial), gain) for gain in (1, 1.1)] == [False, True]
    assert "on one core" in reason_for(serial, threaded, trials.survey.names)


def test_a_candidate_that_is_illegal_or_reads_too_much_is_dropped(trials_of, pipeline_file):
    trials = trials_of(pipeline_file(GENERATOR))
    names = {trials.survey.names.shown(name): name for name in trials.anatomy.parts}
    illegal, rounded = [], []
    Calls(illegal, names["root"]).level("compute", names["out"], Var("nowhere"))
    Calls(rounded, names["root"]).level("compute").vectorize(Var("x"), 64, "RoundUp")
    assert tail("RoundUp") in rounded[1].args
    candidates = [trials.start, Candidate(tuple(illegal)), Candidate(tuple(rounded))]

    start, *rivals = trials.enter(candidates, deadline=1e9)
    assert [each.running for each in rivals] == [False, True]
    assert gains(start, rivals) == [0, 0]
    assert [trials.smallest_size(each) for each in candidates[1:]] == [None, None]
    for each in (start, *rivals):
        each.leave.close()


def test_a_candidate_with_another_result_is_dropped(trials_of, pipeline_file):
    trials = trials_of(shape_file(pipeline_file, "scan"))
    (scan,) = (part for part in trials.anatomy.parts.values() if len(part.stages) > 1)
    racing = []
    Calls(racing, scan.name).level("compute").update(0).call("allow_race_conditions").vectorize(
        scan.stages[1].rvars[0], 8, "GuardWithIf"
    )
    (entrant,) = trials.enter([Candidate(tuple(racing))], deadline=1e9)
    with entrant.leave:
        assert entrant.running
    assert trials.smallest_size(Candidate(tuple(racing))) is None


def test_a_hopeless_start_is_never_compiled(pipeline_file):
    path = pipeline_file("""
        @harness.pipeline(size=(16, 16), time_size=(128, 128))
        def deep(width, height):
            f = hl.BoundaryConditions.repeat_edge(harness.image("src", hl.Int(32), (width, height)))
            for level in range(24):
                last, f = f, hl.Func(f"level{level}")
                f[x, y] = last[x * 3 % 7 + x, y] ^ last[x, y + 1] + last[x + 1, y * 5 % 3 + y]
            return f
    """)
    tuning = harness.tune(path, budget=1)
    assert tuning.start_seconds is None
    assert tuning.seconds > 0
    assert "The start is too slow to compile" in tuning.verdict


def test_a_start_that_nothing_beats_is_kept(pipeline_file, tmp_path):
    """The start is the only schedule that this pipeline has."""
    path = pipeline_file("""
        @harness.pipeline(size=())
        def one():
            out = hl.Func("out")
            out[()] = harness.image("src", hl.Int(32), (1,))[0]
            return out
    """)
    tuning = harness.tune(path, budget=1)
    assert (tuning.steps, tuning.seconds) == ([], tuning.start_seconds)
    assert tuning.verdict.startswith("Nothing beat the start")
    assert [each.name for each in tuning.save(tmp_path / "out")] == ["report.html"]
    assert replace(tuning, stopped=True).notes[-1].startswith("The search was stopped early")


def test_the_anatomy_has_the_size_and_the_bytes_of_the_start(trials_of, pipeline_file):
    source = """
        @harness.pipeline(size=(3, 32, 32))
        def pairs():
            out = hl.Func("out")
            out[c, x, y] = hl.u8(x + c), y
            return out.bound(c, 0, 3)
    """
    trials = trials_of(pipeline_file(source))
    (out,) = trials.anatomy.parts.values()
    assert [*out.extents.values()] == [*trials.setup.size] and trials.setup.size[0] == 3
    assert trials.yardsticks.written == 5 * out.points


def test_other_rounding_is_told(trials_of, pipeline_file):
    source = """
        @harness.pipeline(size=(8,), time_size=(256,))
        def spread(height):
            src, k = harness.image("src", hl.Float(32), (1024, height)), hl.RDom([(0, 1024)])
            out = hl.Func("out")
            out[y] = hl.sum(src[k, y] + 100) / 1024 - 100
            return out
    """
    trials = trials_of(pipeline_file(source))
    guess = Candidate(tuple(Design(trials.anatomy).schedule))
    assert trials.smallest_size(guess) and "by rounding" in " ".join(trials.remarks_on(guess))


def test_a_layout_that_only_the_schedule_sets_is_refused(viz, pipeline_file):
    path = pipeline_file("""
        @harness.pipeline(size=(8, 8))
        def grey():
            src, out = hl.ImageParam(hl.UInt(8), 3, "src"), hl.Func("out")
            out[x, y] = src[x, y, 0] / 2 + src[x, y, 2] / 2
            return out

        @grey.schedule
        def packed(src): src.dim(0).set_stride(3).dim(2).set_stride(1)
    """)
    assert "sets the strides" in " ".join(viz("tune", path, status=2).err.split())


def test_the_start_never_beats_itself(trials_of, pipeline_file, monkeypatch):
    monkeypatch.setattr("harness.tuning.steps.LEAST_GAIN", 0)  # Any noise would be a gain.
    trials = trials_of(pipeline_file(CHAIN.format("out.vectorize(x, 8)")))
    measured = measure_steps(trials, trials.start)
    assert measured.start_seconds > 0 and measured.steps == []


def test_ctrl_c_ends_the_search_with_the_best_so_far(cli, pipeline_file):
    path = pipeline_file(CHAIN.format(""))
    command = [*cli.command, "tune", path, "--budget", "600", "--json", "-v"]
    pipes = dict.fromkeys(["stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(
        command,
        cwd=cli.folder,
        text=True,
        start_new_session=True,
        # A shell's background job, as these tests may be, inherits an ignored Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **pipes,
    ) as process:
        tried = 0
        for line in process.stderr:
            tried += "times as fast" in line
            if tried > 2 and "Started" in line:
                break
        os.killpg(process.pid, signal.SIGINT)  # As a terminal sends it.
        found = json.loads(process.communicate(timeout=300)[0])
    assert (process.returncode, found["stopped"]) == (0, True)
    assert found["seconds"] < found["start_seconds"]
    assert [Path(each).name for each in found["files"]] == ["schedule.py", "report.html"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gpu_blur", "-s", "shared_memory"], "halide-viz stats --real"),
        (["blur", "--target", "arm-64-linux"], "this machine's CPU"),
        (["blur", "-s", "sliding", "-s", "tiled"], "one schedule"),
        (["blur", "--budget", "0"], "--budget"),
        (["blur", "--tolerance", "much"], "argument --tolerance"),
    ],
)
def test_what_cannot_be_tuned_is_refused(viz, arguments, message):
    assert message in " ".join(viz("tune", *arguments, status=2).err.split())
