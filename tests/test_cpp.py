"""C++ Generators, with a real compiler."""

import ctypes
import json
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import harness
from harness.cli.reports import advise
from harness.cpp.compiling import shared_library
from harness.cpp.declaring import Recipe
from harness.cpp.sightings import Sighting, declarations
from harness.scene.code import code_blocks

pytestmark = pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")

GALLERY = Path(__file__).parents[1] / "pipelines"
FILE = Path(__file__).parent / "cpp" / "generators.cpp"
OPEN_TYPES = {"src.type": "uint8", "src.dim": 2, "out.type": "uint8", "out.dim": 2}


@pytest.mark.parametrize(
    ("twin", "params"), [("scalar", {"vectorize": False}), ("parallel", {"strip": 4})]
)
def test_the_gallerys_generator_equals_its_python_twin(twin, params):
    src = np.random.default_rng(0).random((17, 19), np.float32)
    given = {"size": (19, 17), "inputs": {"src": src}, "cache": 512}
    python = harness.run("dilate", twin, **given)
    cpp = harness.run(GALLERY / "dilate.cpp", params=params, **given)
    assert_array_equal(cpp.outputs["dilated"], python.outputs["dilated"])
    assert [each.text for each in cpp.figures.diagnoses] == [
        each.text for each in python.figures.diagnoses
    ]
    # A suggestion quotes the line that it would change.
    own = {"pipeline": "", "schedule": "", "diagnoses": []}
    assert replace(cpp.figures, **own) == replace(python.figures, **own)
    assert cpp.title == "dilate_cpp / default"
    assert cpp.trace.code.caption == "Each point is the brightest of its 3x3 neighbourhood."


def test_a_suggestion_is_spelled_in_cpp(capsys):
    figures = harness.run(f"{FILE}:rows", size=(64, 4096), params=OPEN_TYPES).figures
    suggestions = [each.suggestion for each in figures.diagnoses]
    assert "out.parallel(y, 64, TailStrategy::GuardWithIf);" in suggestions
    advise(figures)
    assert f"GuardWithIf);    // {FILE.name}:" in re.sub(r"// \S*/", "// ", capsys.readouterr().out)


def test_list_gives_each_generator_and_its_parameters(viz):
    brighten, *others = json.loads(viz("list", FILE, "--json").out)["pipelines"]
    assert [each["name"] for each in others] == ["rows", "noise", "pyramid", "wide"]
    assert others[-1]["params"]["lanes"] == "8"
    assert brighten["summary"] == "Brighten RGBRGB storage."
    assert brighten["params"] == {"lanes": "4", "gain": "", "tiny": "", "offset": "", "unused": ""}


def test_inputs_keep_their_layout_defaults_and_estimates():
    src = np.random.default_rng(0).integers(0, 256, (3, 4, 8), np.uint8)
    run = harness.run(f"{FILE}:brighten", size=(8, 4), inputs={"src": src})
    assert_array_equal(run.outputs["out"], src * 2.5 - 7 + 1e-9)
    assert run.figures.remarks == ["It runs with offset=-7. Set others with --param."]
    # Halide loads each of these vectors in two halves, so as not to read past its last lane.
    assert run.figures.funcs["src"].vector_accesses["strided"] == 2 * (3 * 4 * 2)
    assert "prefetch(src" in run.trace.code.lowered

    params = {"gain": "0.5", "offset": 3, "tiny": 0.1, "unused": "false", "lanes": "8"}
    run = harness.run(f"{FILE}:brighten", size=(8, 4), inputs={"src": src}, params=params)
    assert_array_equal(run.outputs["out"], src * 0.5 + 3 + 0.1)
    assert (run.figures.vector_width, run.figures.remarks) == (8, [])


@pytest.mark.parametrize("target", ["host", "arm-64-android"])
def test_estimates_set_the_real_size(viz, target):
    (run,) = viz.runs("stats", f"{FILE}:brighten", "--real", "--target", target)
    assert run["real"]["size"] == [96, 40, 3]


def test_the_out_of_several_functions_is_called_after_each(tmp_path):
    path = tmp_path / "helpers.cpp"
    path.write_text(
        "Func mixed(Func a) {\n Func out, part;\n return out;\n}\n"
        "Func turned(Func a) const {\n Func out;\n return out;\n}\n"
        "Func halved(Func a) {\n Func half;\n return half;\n}\n"
    )
    made = [
        Sighting("unnamed", f"f{at}", 0, at, ((str(path), line),))
        for at, line in enumerate([2, 2, 6, 10])
    ]
    labels = [each.label for each in declarations(made, ["Func"])]
    assert labels == ["mixed", "part", "turned", "half"]


def test_variables_name_what_is_unnamed_and_hidden_estimates_count(viz):
    (run,) = viz.runs("stats", f"{FILE}:pyramid", "--real")
    names = ["smooth", "half", "levels_0", "half_1", "levels_1", "out"]
    assert [name for name in run["funcs"] if name not in ("src", "taps")] == names
    assert (run["real"]["size"], run["funcs"]["taps"]["bounds"]) == ([40, 24], [[0, 4]])
    *_, nest = code_blocks(harness.run(f"{FILE}:pyramid", size=(4, 4)).trace)
    assert {"for row:", "for across:"} <= {line.text.strip() for line in nest.lines}


def test_a_funcs_own_tracing_comes_off_and_its_prefetch_stays(pipeline_file):
    path = pipeline_file(f"""
        bright = harness.pipeline(harness.cpp_generator({str(FILE)!r}, "brighten"))

        @bright.schedule
        def traced(out):
            out.trace_stores()
    """)
    run = harness.run(path)
    assert "prefetch(src" in run.trace.code.lowered and "trace" not in run.trace.code.lowered
    assert_array_equal(run.outputs["out"], harness.run(f"{FILE}:brighten").outputs["out"])


def test_an_hlpipe_file_keeps_the_prefetch_of_an_input(pipeline_file, tmp_path):
    stored = tmp_path / "bright.hlpipe"
    path = pipeline_file(f"""
        bright = harness.pipeline(harness.cpp_generator({str(FILE)!r}, "brighten"))

        @bright.schedule
        def saved(out):
            hl.serialize_pipeline(hl.Pipeline(out), {str(stored)!r})
    """)
    expected = harness.run(path).outputs["out"]
    run = harness.run(stored, size=(32, 32), params={"gain": 2.5, "offset": -7, "tiny": 1e-9})
    assert "prefetch(src" in run.trace.code.lowered
    assert_array_equal(run.outputs["out"], expected)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("brighter", 2, "Did you mean 'brighten'"),
        ("brighten --param lane=8", 2, "Did you mean 'lanes'"),
        ("brighten --param lanes=many", 2, "The parameter lanes cannot be 'many'"),
        ("brighten --param offset=70000", 2, "takes int16 values"),
        ("brighten --param gain=11", 3, "gain is 1.100000e+01 but must be at most 1.0"),
        ("rows", 3, "--param src.type=uint8"),
        ("rows --param src.type=uint8", 3, "--param src.dim=2"),
        ("noise --param broken=true", 3, "out.vectorize(c, 4);"),
    ],
)
def test_a_mistake_is_explained(viz, arguments, status, message):
    name, *options = arguments.split()
    assert message in viz("stats", f"{FILE}:{name}", *options, status=status).err


@pytest.mark.parametrize(
    ("target", "width", "source"),
    [
        ("arm-64-android", 16, "out.split(y, y, yi, 2)\n    .vectorize(x, lanes);"),
        (
            "arm-64-android-hvx",
            128,
            "out.hexagon().vectorize(x, 128).prefetch(src, y, y, 2);\n"
            "rows.compute_at(out, y).store_in(MemoryType::VTCM);",
        ),
    ],
)
def test_a_target_picks_the_branch_that_runs_and_is_shown(target, width, source):
    run = harness.run(f"{FILE}:rows", params=OPEN_TYPES, target=target)
    assert (run.figures.vector_width, run.trace.code.source) == (width, source)


@pytest.mark.skipif(not shutil.which("clang++"), reason="needs Clang")
def test_clang_shows_the_statements_between_branches(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", "clang++")
    monkeypatch.setenv("CXXFLAGS", "-Werror")
    (tmp_path / "my.cpp").write_text("""#include "Halide.h"
        struct Ramp : Halide::Generator<Ramp> {
            GeneratorParam<int> lanes{"lanes", 1};
            Output<Buffer<int, 1>> out{"out"};
            Halide::Var x{"x"};
            Halide::Func f{"f"};
            void generate() {
                f(x) = x;
                out(x) = f(x) + 1;
                if (lanes == 2) {
                    out.vectorize(x, 2);
                }
                f.compute_root();
                if (lanes == 3) {
                    out.vectorize(Halide::Var("missing"), 3);
                }
            }
        };
        HALIDE_REGISTER_GENERATOR(Ramp, ramp)
    """)
    assert harness.run(tmp_path / "my.cpp").trace.code.source == "f.compute_root();"
    with pytest.raises(harness.PipelineFailed, match=r"my\.cpp:15\n"):
        harness.run(tmp_path / "my.cpp", params={"lanes": 3})


def test_a_gpu_target_reaches_the_gpu_schedule():
    run = harness.run(f"{FILE}:rows", params=OPEN_TYPES, target="host-cuda")
    assert [kernel.threads for kernel in run.figures.kernels] == [[8, 8, 1]]


def test_extern_stages_run_and_random_numbers_ignore_how_the_size_was_chosen(capfd):
    chosen = harness.run(f"{FILE}:noise").outputs["out"]
    assert capfd.readouterr().err == "Making noise.\n"
    assert (chosen % 10 == 7).all() and len(np.unique(chosen)) > 50
    assert_array_equal(harness.run(f"{FILE}:noise", size=chosen.shape[::-1]).outputs["out"], chosen)


def test_named_variants_and_an_autoscheduler_are_compared(pipeline_file, viz):
    path = pipeline_file(f"""
        bright = harness.pipeline(size=(16, 4, 3))(harness.cpp_generator({str(FILE)!r}, "brighten"))

        @bright.schedule(lanes=[2, 8])
        def wide(out):
            out.parallel(y)
    """)
    names = ["wide", "auto:Mullapudi2016"]
    comparison = harness.compare(path, names, time_size=(32, 8, 3))
    assert comparison.matches and all(run.timing for run in comparison.runs)
    narrow, wide, _ = comparison.runs
    assert (narrow.figures.vector_width, wide.figures.vector_width) == (2, 8)
    assert wide.trace.code.source.splitlines() == [
        "lanes = 8",
        "out.vectorize(x, lanes).prefetch(src, y, y, 2);",
        "out.parallel(y)",
    ]
    with pytest.raises(harness.BadInput, match=r"Say which Generator of generators\.cpp"):
        harness.cpp_generator(FILE)


def test_a_sweep_sets_generator_params_and_scalars(viz):
    runs = viz.runs("stats", f"{FILE}:brighten", "--sweep", "lanes=2,8", "--sweep", "offset=1")
    assert [(run["schedule"], run["vector_width"], run["remarks"]) for run in runs] == [
        ("default,lanes=2,offset=1", 2, []),
        ("default,lanes=8,offset=1", 8, []),
    ]


def test_the_gate_tries_other_values_of_a_generators_scalars(tmp_path):
    (result,) = harness.accept(f"{FILE}:brighten", baselines=tmp_path, time_size=(16, 8)).findings
    assert result.status == "written", str(result)
    assert len({each for label, each in result.new.trials.items() if "offset" in label}) > 1


def test_a_generator_with_scalar_inputs_is_gated(viz):
    assert "1 written" in viz("accept", f"{FILE}:brighten", "--baselines", "kept").out


def test_a_generator_is_gated_and_taught(viz, tmp_path):
    dilate = GALLERY / "dilate.cpp"
    viz("accept", dilate, "--baselines", "kept")
    viz("check", "--baselines", "kept")
    for _ in range(2):
        viz("run", dilate, "--format", "png", "--size", "16x4")
    assert [each.name for each in (tmp_path / "out").iterdir()] == ["dilate_cpp"]
    lesson = harness.build_tutorial(dilate).lessons[0].with_suffix(".md").read_text()
    assert "```cpp\n// The Generator" in lesson and "```cpp\ntallest.compute_at" in lesson


@pytest.fixture
def number(tmp_path, monkeypatch):
    """Builds a file, with a cache of its own, and calls its function `number`."""
    (tmp_path / "cache").mkdir()
    monkeypatch.setattr("harness.cpp.compiling.cache_folder", lambda _: tmp_path / "cache")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return lambda source, *flags: ctypes.CDLL(
        shared_library(Recipe.of(source, [*map(str, flags)]))
    ).number()


def objects(tmp_path):
    return {each: each.stat().st_mtime_ns for each in tmp_path.glob("cache/*.o")}


@pytest.mark.parametrize("name", ["my $folder #1", 'wide\u3000space \\ "quoted"'])
def test_a_build_is_kept_until_a_source_header_or_flag_changes(number, tmp_path, name):
    folder = tmp_path / name
    (folder / "earlier").mkdir(parents=True)
    files = {
        "main.cpp": '#include "a.h"\nint m(); extern "C" int number() { return m() + A + 1; }',
        "more.cpp": "#include <b.h>\nint m() { return B + 1; }",
        "a.h": "#define A 1",
        "b.h": "#define B N * 1",
    }
    for file, text in files.items():
        (folder / file).write_text(text + "\n")
    words = [folder / "main.cpp", folder / "more.cpp", "-I", folder / "earlier", "-I", folder]
    assert number(*words, "-DN=1") == 4
    first = objects(tmp_path)
    assert number(*words, "-DN=1") == 4 and objects(tmp_path) == first
    for edits, (file, text) in enumerate(files.items(), 1):
        (folder / file).write_text(text.replace("1", "2") + "\n")
        assert number(*words, "-DN=1") == 4 + edits
    assert number(*words, "-DN=2") == 10
    (folder / "earlier/b.h").write_text("#define B 100\n")
    assert number(*words, "-DN=2") == 106


def test_the_workers_of_one_command_see_one_version_of_a_source(number, tmp_path, monkeypatch):
    monkeypatch.setenv("HALIDE_VIZ_SHARED", str(tmp_path))
    for value in (1, 2):
        (tmp_path / "my.cpp").write_text(f'extern "C" int number() {{ return {value}; }}')
        assert number(tmp_path / "my.cpp") == 1
    assert len(objects(tmp_path)) == 1


def test_windows_gets_a_plain_refusal(number, tmp_path, monkeypatch):
    with monkeypatch.context() as patches, pytest.raises(harness.BadInput, match="use WSL"):
        patches.setattr(sys, "platform", "win32")
        number(tmp_path / "my.cpp")


def test_a_library_that_was_built_again_is_linked_again(number, tmp_path):
    (tmp_path / "my.cpp").write_text('int k(); extern "C" int number() { return k(); }')
    (tmp_path / "k.cpp").write_text("int k() { return K; }")
    for value in (1, 2):
        build = f"c++ -c -fPIC -DK={value} k.cpp && ar rcs libk.a k.o"
        subprocess.run(build, shell=True, cwd=tmp_path, check=True)
        assert number(tmp_path / "my.cpp", "-L", tmp_path, "-lk") == value


def test_a_damaged_build_is_made_again(number, tmp_path):
    (tmp_path / "my.cpp").write_text('extern "C" int number() { return 5; }')
    number(tmp_path / "my.cpp")
    (kept,) = objects(tmp_path)
    kept.write_bytes(kept.read_bytes()[:200])
    assert number(tmp_path / "my.cpp") == 5


def test_the_builds_that_were_used_last_are_kept(number, tmp_path, monkeypatch):
    monkeypatch.setattr("harness.cpp.compiling._KEPT_OBJECTS", 2)
    (tmp_path / "my.cpp").write_text('extern "C" int number() { return N; }')
    number(tmp_path / "my.cpp", "-DN=1")
    first = objects(tmp_path)
    assert [number(tmp_path / "my.cpp", f"-DN={n}") for n in (2, 1, 3)] == [2, 1, 3]
    assert len(objects(tmp_path)) == 2 and first.items() <= objects(tmp_path).items()


def test_extern_code_is_optimized_and_the_generators_is_not(tmp_path, monkeypatch):
    """Each function says how it was compiled: one in the Generator's file and one in another."""
    (tmp_path / "how.h").write_text("""
        #if defined(__OPTIMIZE__)
        #define HOW 1
        #else
        #define HOW 0
        #endif
    """)
    (tmp_path / "far.cpp").write_text('#include "how.h"\nextern "C" int far(int) { return HOW; }')
    (tmp_path / "my.cpp").write_text("""#include "Halide.h"
        #include "how.h"
        extern "C" int near(int) { return HOW; }
        HalideExtern_1(int, near, int);
        HalideExtern_1(int, far, int);
        struct Asks : Halide::Generator<Asks> {
            Output<Buffer<int, 1>> out{"out"};
            void generate() {
                Halide::Var x;
                out(x) = 100 * HOW + 10 * near(x) + far(x);
            }
        };
        HALIDE_REGISTER_GENERATOR(Asks, asks)
    """)
    monkeypatch.setenv("CXXFLAGS", str(tmp_path / "far.cpp"))
    assert harness.run(tmp_path / "my.cpp", size=(1,)).outputs["out"].tolist() == [11]


@pytest.mark.parametrize(
    ("source", "environment", "messages"),
    [
        ("\nint broken = ;", {}, ["my.cpp does not compile", "my.cpp:2:14: error"]),
        ("int elsewhere(); int used = elsewhere();", {}, ["undefined reference", "$CXXFLAGS"]),
        ("", {"CXX": "no-such-c++"}, ["there is no no-such-c++", "$CXX"]),
        ("", {"CXXFLAGS": "-I'"}, ["$CXXFLAGS cannot be read"]),
        (
            "int main() { return WORD; }",
            {"CXXFLAGS": shlex.quote("-DWORD=1 + 1")},
            ["has no HALIDE_REGISTER_GENERATOR", "halide-viz record -- my.cpp"],
        ),
    ],
)
def test_a_file_that_does_not_build_is_explained(
    viz, tmp_path, monkeypatch, source, environment, messages
):
    (tmp_path / "my.cpp").write_text(source)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    error = viz("run", "my.cpp", status=2).err
    assert all(message in error for message in messages), error


def test_each_call_is_tied_to_its_line_and_each_name_to_its_variable(tmp_path):
    (tmp_path / "my.cpp").write_text("""#include "Halide.h"
using namespace Halide;
struct Steps : Generator<Steps> {
    Input<Buffer<int, 1>> in_{"in"};
    Output<Buffer<int, 1>> result_{"result"};
    Var across{"x"}, xi;
    Func doubled(Func f) {
        Func twice("twice");
        twice(across) = f(across) * 2;
        return twice;
    }
    void generate() {
        Func steps[3];
        RDom taps(0, 2);
        steps[0](across) = doubled(in_)(across);
        for (int j = 1; j < 3; j++) {
            steps[j](across) += steps[j - 1](across + taps);
        }
        result_(across) = steps[2](across);
        switch (1) {
        case 0:
            result_.parallel(across);
            break;
        default:
            result_.split(across, across, xi, Expr{4});  // Not this; nor {
        }
        for (int j = 0; j < 3; j++) {
            steps[j].compute_root();
            if (j > 1) {
                steps[j].update()
                    .unroll(taps);
            }
        }
        in_.in().compute_root();
    }
};
HALIDE_REGISTER_GENERATOR(Steps, steps)
""")
    trace = harness.run(tmp_path / "my.cpp", size=(8,)).trace
    listing = [
        (line.place, line.text, [f"{trace.funcs[f].name}:{n}" for f, n in sorted(line.stages)])
        for line in code_blocks(trace)[0].lines
    ]
    steps = ["steps_0:0", "steps_1:0", "steps_1:1", "steps_2:0", "steps_2:1"]
    assert listing == [
        ("my.cpp:25", "result_.split(across, across, xi, Expr{4});", ["result:0"]),
        ("my.cpp:27", "for (int j = 0; j < 3; j++)", []),
        ("my.cpp:28", "    steps[j].compute_root();", steps),
        ("my.cpp:29", "    if (j > 1)", []),
        ("my.cpp:30", "        steps[j].update()", ["steps_2:1"]),
        ("my.cpp:31", "            .unroll(taps);", ["steps_2:1"]),
        ("my.cpp:34", "in_.in().compute_root();", ["in_im_global_wrapper:0"]),
    ]
    names = trace.names
    code = {f.name: names.func(f.halide_name, at_top=True) for f in trace.funcs}
    assert code == {
        "in": "in_",
        "in_im_global_wrapper": "in_.in()",
        "twice": "Pipeline(result_).get_func(1)",
        **{f"steps_{j}": f"steps[{j}]" for j in range(3)},
        "result": "result_",
    }
    assert names.func(trace.func("twice").halide_name) == "twice"
    assert sorted(map(names.var, names.vars)) == ["Halide::_0", "across", "taps.x", "xi"]


def test_an_unnamed_rvar_is_called_after_its_variable(tmp_path):
    (tmp_path / "sums.cpp").write_text("""#include "Halide.h"
using namespace Halide;
struct Sums : Generator<Sums> {
    Input<Buffer<int, 1>> in{"in"};
    Output<Buffer<int, 1>> out{"out"};
    RVar member;
    Var x;
    void generate() {
        RDom r(0, 16);
        out(x) += in(x + r);
        RVar ro, ri;
        out.update().split(r, ro, ri, 8).split(ri, ri, member, 2).unroll(member);
    }
};
HALIDE_REGISTER_GENERATOR(Sums, sums)
""")
    names = harness.run(tmp_path / "sums.cpp", size=(8,)).trace.names
    expected = ["member", "r.x", "ri", "ro", "x"]
    assert sorted(map(names.shown_var, names.vars)) == expected
    assert sorted(map(names.var, names.vars)) == expected


def test_record_names_a_callable_that_it_cannot_trace(viz, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    library = shared_library(Recipe.of(GALLERY / "dilate.cpp", []))
    (tmp_path / "script.py").write_text(f"""import ctypes, halide as hl, numpy as np
ctypes.CDLL({str(library)!r})
dilate = hl.create_callable_from_generator(hl.get_host_target(), "dilate_cpp")
dilate(np.ones((32, 32), np.float32), np.ones((32, 32), np.float32))""")
    error = viz("record", "--", sys.executable, "script.py", status=2).err
    assert "script.py, line 4: cannot trace a Callable" in error and "never realized" not in error
