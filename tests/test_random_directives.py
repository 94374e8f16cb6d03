"""Directives that are applied, printed and run, or read back, all give the same lowered code."""

import os
import pickle
import random
import re
import shutil
import subprocess
from pathlib import Path

import halide as hl
import msgspec
import pytest

from harness.schedule.code import as_code, as_statements
from harness.schedule.directives import Directive, Expr, Func, Lanes, Option, Var, loops_after
from harness.schedule.editing import Calls, Edit
from harness.schedule.english import as_facts
from harness.schedule.names import Name, Names
from harness.subject.schedule_reading import read_nests, read_schedule
from harness.subject.scheduling import stripped, with_schedule
from harness.subject.subject import Subject

CASES = int(os.environ.get("CASES", "24"))
TARGET = hl.Target("x86-64-linux-sse41-cuda-no_runtime-no_asserts-no_bounds_query")
X, Y, XI, YI, XO, YO = map(Var, ["x", "y", "xi", "yi", "xo", "yo"])
RX, RY = Var("r$x", True), Var("r$y", True)
FUNCS = ("f", "g", "total", "out")
PYTHON = """
src, n = hl.ImageParam(hl.Int(32), 2, "src"), hl.Param(hl.Int(32), "n")
x, y = hl.vars("x y")
r = hl.RDom([(0, 8), (0, 4)], "r")
f, g, total, out = map(hl.Func, ["f", "g", "total", "out"])
f[x, y] = src[x, y] * n
g[x, y] = src[x, y] + 1
total[x, y] = 0
total[x, y] += f[x + r.x, y + r.y]
out[x, y] = total[x, y] + f[x, y + 1] + g[x, y]
"""
CPP = """
ImageParam src(Int(32), 2, "src"); Param<int> n("n");
Var x("x"), y("y");
RDom r(0, 8, 0, 4, "r");
Func f("f"), g("g"), total("total"), out("out");
f(x, y) = src(x, y) * n;
g(x, y) = src(x, y) + 1;
total(x, y) = 0;
total(x, y) += f(x + r.x, y + r.y);
out(x, y) = total(x, y) + f(x, y + 1) + g(x, y);
"""


def built(schedule=""):
    scope = {"hl": hl}
    exec(PYTHON + schedule, scope)
    return Subject.of(hl.Pipeline(scope["out"]))


# Now, since Halide would rename a Func whose name a test had used.
ALGORITHM = built()


def names(language="python"):
    funcs = {name: Name(name, name) for name in (*FUNCS, "src", "n")} | {
        "src_im": Name("src", "src")
    }
    loops = {"x": "x", "y": "y", "r$x": "r.x", "r$y": "r.y"}
    return Names(language, funcs, {name: Name(code, code) for name, code in loops.items()})


def scalar(name="n"):
    return Expr("Variable", value=name, parameter=name.partition(".")[0])


def number(value):
    return Expr("IntImm", value=value)


def draw_loops(draw, calls, bare):
    def loops():
        return loops_after(bare, calls.own)

    def new(like):
        return calls.new_var(("r" if like.reduces else "") + draw.choice("abc") + "x", like.reduces)

    for _ in range(draw.randrange(4)):
        a, b = draw.sample(loops(), 2) if loops()[1:] else loops() * 2
        factor = draw.choice([2, 3, 4, Lanes("int32"), Expr("Max", (scalar(), number(2)))])
        how = draw.choice(["Auto", "Auto", "GuardWithIf"])
        how = "Auto" if a.reduces or b.reduces or calls.stage else how
        match draw.choice(["split", "tile", "tile", "fuse", "reorder", "rename", "partition"]):
            case "split":
                calls.split(a, a, new(a), factor, how)
            case "tile" if a != b:
                inner = new(a), calls.new_var("ry" if b.reduces else "ty", b.reduces)
                calls.tile((a, b), (a, b), inner, (factor, 2), how)
            case "fuse" if a != b and a.reduces == b.reduces:
                calls.call("fuse", a, b, new(a))
            case "reorder" if a != b:
                calls.reorder(*draw.sample(loops(), len(loops())))
            case "rename" if not calls.own:
                calls.call("rename", a, new(a))
            case "partition":
                calls.call("partition", a, Option("Partition", "Never"))
    pure = [each for each in loops() if not each.reduces]
    if draw.random() < 0.4:
        draw.choice([calls.vectorize, calls.unroll])(pure[0], draw.choice([2, Lanes("int64", 2)]))
    if draw.random() < 0.3 and pure[1:]:
        calls.parallel(pure[-1], draw.choice([None, 4]))
    return [each for each in loops() if not each.is_numbered]


def drawn(seed):
    draw, schedule = random.Random(seed), []
    f, g, total, out = (Calls(schedule, name) for name in FUNCS)
    theme = seed % 8
    if theme == 0:
        out.tile((X, Y), (XO, YO), (XI, YI), (8, 4)).mark("gpu_threads", XI, YI)
        out.mark("gpu_blocks", XO, YO)
        f.level("compute", "out", XO).call("gpu_threads", X, Option("DeviceAPI", "CUDA"))
        g.level("compute").gpu_single_thread()
        return schedule
    loops = draw_loops(draw, out, [X, Y])
    total.level("compute", "out", loops[-1])
    update, bare = total.update(), [RX, RY, X, Y]
    if theme == 1:
        update.split(RX, Var("ro", True), Var("ri", True), 4)
        kept = [(Var("ri", True), Var("u")), (RY, Var("w"))][: draw.choice([1, 2])]
        update.rfactor(*kept).level("compute", "total", X).update().vectorize(Var("u"))
    elif theme == 2:
        update.call("atomic").vectorize(RX, 4)
    else:
        draw_loops(draw, update, bare)
    if theme == 3:
        f.call("clone_in", Func("total"), makes="twin")
        Calls(schedule, "twin").level("compute").vectorize(X, 4)
        f.wrapper("out").level("compute", "out", loops[-1])
        Calls(schedule, "src").wrapper("f", "g", "twin").level("compute").unroll(Var("_0"), 2)
    if theme == 4:
        dense = Expr("EQ", (scalar("out.min.0"), number(0)))
        wide = Expr("And", (Expr("GT", (scalar("src.extent.0"), number(8))), dense))
        for condition in (wide, Expr("Not", (dense,))):
            out.call("specialize", condition)
        schedule.append(Directive("out", "unroll", (Var("lane"),), 0, (wide,)))
        split = (loops[0], loops[0], Var("lane"), 2, Option("TailStrategy", "Auto"))
        schedule.insert(-1, Directive("out", "split", split, 0, (wide,)))
        out.call("specialize_fail", 'no "fit"')
    if theme == 5:
        f.level("compute")
        aligned = Option("LoopAlignStrategy", draw.choice(["AlignStart", "Auto"]))
        g.level("compute").call("compute_with", Func("f", 0), Y, Y, aligned)
        return schedule
    if theme == 6:
        g.level("compute").call(
            "prefetch", Func("src"), Y, Y, 2, Option("PrefetchBoundStrategy", "Clamp")
        )
        g.call("bound_extent", X, scalar()).call("align_bounds", Y, 4, 1)
    if theme == 7:
        schedule[:] = []
        out.split(Y, YO, YI, 8).call("bound", X, 0, 64)
        f.level("store", "out", YO).level("compute", "out", YI).call("fold_storage", Y, 8)
        g.level("hoist").level("compute", "out", YO).call("ring_buffer", 2).call("async")
        total.level("compute", "out", YI).call("store_in", Option("MemoryType", "Stack"))
        return schedule
    if draw.random() < 0.7:
        f.level("compute", *draw.choice([(), ("out", loops[-1])]))
        f.call(
            *draw.choice(
                [("reorder_storage", Y, X), ("align_storage", X, 8), ("align_extent", X, 2)]
            )
        )
        draw_loops(draw, f, [X, Y])
    return schedule


def normal(text):
    """Without the numbers that Halide gives to names, by which it also orders a sum's terms."""
    seen = {}

    def renumbered(name):
        return f"t{seen.setdefault(name[0], len(seen))}"

    text = re.sub(
        r"\b(?:[tvr]\d+|\w+_inner\w*)\b", renumbered, re.sub(r"[$_]\d+", "", text).replace("$", "_")
    )
    return [sorted(re.findall(r"[\w.$]+|.", line)) for line in text.splitlines()]


def lowered(subject, folder):
    path = folder / "lowered.stmt"
    pipeline = subject.written
    pipeline.compile_to_conceptual_stmt(
        str(path), pipeline.infer_arguments(), hl.StmtOutputFormat.Text, TARGET
    )
    return normal(path.read_text())


def applied(schedule, subject=ALGORITHM):
    return with_schedule(subject, schedule, TARGET)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """Each drawn schedule, and the same as it is read back, with their lowered code."""
    folder, found = tmp_path_factory.mktemp("directives"), []
    for seed in range(CASES):
        schedule = drawn(seed)
        subject = applied(schedule)
        code, read = lowered(subject, folder), read_schedule(subject.pipeline)
        assert lowered(applied(read, subject), folder) == code, as_code(read, names())
        found.append((schedule, code))
        if all(each.verb != "rfactor" for each in schedule):  # It leaves no directive to read.
            found.append((read, code))
    return found


def test_printed_python_gives_the_same_code(cases, tmp_path, monkeypatch):
    monkeypatch.setenv("HL_TARGET", TARGET.to_string())
    for schedule, code in cases:
        printed = as_code(schedule, names())
        assert lowered(built(printed), tmp_path) == code, printed


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_printed_cpp_gives_the_same_code(cases, tmp_path):
    printed = [as_code(schedule, names("cpp")) for schedule, _ in cases]
    blocks = "".join(
        f'void case{at}() {{{CPP}{text}\nlower(out, "{at}.stmt");}}\n'
        for at, text in enumerate(printed)
    )
    (tmp_path / "all.cpp").write_text(
        f"""#include "Halide.h"
        using namespace Halide;
        Target target("{TARGET.to_string()}");
        int natural_vector_size(Type type) {{ return target.natural_vector_size(type); }}
        void lower(Func out, std::string path) {{
            out.compile_to_conceptual_stmt(path, out.infer_arguments(), Text, target);
        }}
        {blocks}
        int main() {{ {"".join(f"case{at}();" for at in range(len(cases)))} }}"""
    )
    halide = Path(hl.install_dir())
    library = next(halide.glob("lib*/libHalide.*")).parent
    linking = [f"-L{library}", "-lHalide", f"-Wl,-rpath,{library}"]
    compiler = ["c++", "-std=c++17", "-isystem", halide / "include", "all.cpp", *linking]
    subprocess.run(compiler, cwd=tmp_path, check=True)
    subprocess.run(["./a.out"], cwd=tmp_path, check=True)
    for at, (_, code) in enumerate(cases):
        assert normal((tmp_path / f"{at}.stmt").read_text()) == code, printed[at]


def test_directives_are_plain_data(cases):
    for schedule, _ in cases:
        stored = msgspec.json.decode(msgspec.json.encode(schedule), type=list[Directive])
        assert stored == pickle.loads(pickle.dumps(schedule)) == schedule
        assert {*stored} == {*schedule}


def test_stripping_leaves_the_algorithm(tmp_path):
    bare = stripped(applied(drawn(3)))
    assert read_schedule(bare.pipeline) == []
    assert lowered(bare, tmp_path) == lowered(ALGORITHM, tmp_path)


def test_halide_checks_each_directive():
    with pytest.raises(hl.HalideError, match="race condition"):
        applied([Directive("total", "parallel", (RX,), stage=1)])


@pytest.mark.parametrize(
    "written",
    [
        "out.tile(x, y, xo, yo, xi, yi, 64, 8).vectorize(xi, 8).fuse(xo, yo, t).parallel(t)",
        "out.reorder(y, x).parallel(x, 32, hl.TailStrategy.GuardWithIf).vectorize(y, 8)",
        "out.tile(x, y, xi, yi, 16, 16).tile(xi, yi, xo, yo, 4, 2).unroll(xo).unroll(yo)",
        "out.gpu_tile(x, y, xo, yo, xi, yi, 32, 8)",
        "out.gpu_single_thread()",
        "f.compute_at(hl.LoopLevel(total, r.y, 1)).memoize()",
        "out.vectorize(x, 4)\nout.specialize(n > 4).parallel(y)",
        "total.update(0).atomic().vectorize(r.x, 4)",
        "src.in_(f).store_root().compute_at(out, y).vectorize(hl._0, 8)",
    ],
)
def test_a_schedule_is_printed_as_it_was_written(written):
    subject = built(f'xo, yo, xi, yi, t = hl.vars("xo yo xi yi t")\n{written}')
    text = re.sub(
        r"\$\d+(?=[^w]|$)", "", msgspec.json.encode(read_schedule(subject.pipeline)).decode()
    )
    code = as_code(msgspec.json.decode(text, type=list[Directive]), names())
    assert f"\n{code}".endswith(f"\n{written}")


def test_an_edit_is_told_as_the_calls_that_change():
    old = []
    Calls(old, "out").tile((X, Y), (X, Y), (XI, YI), (8, 2)).vectorize(XI).parallel(Y)
    new = [*old]
    Calls(new, "out").resplit("yi", 4)
    Calls(new, "f").level("compute", "out", X)
    edit, table = Edit.between(old, new), names()
    table.vars |= {name: Name(name, name) for name in ("xi", "yi")}
    assert edit.applied_to(old) == new
    assert as_statements(edit, old, table) == (
        ["out.tile(x, y, xi, yi, 8, 4).vectorize(xi).parallel(y)", "f.compute_at(out, x)"],
        ["out.tile(x, y, xi, yi, 8, 2).vectorize(xi).parallel(y)"],
    )


def test_a_schedule_in_english():
    schedule = []
    Calls(schedule, "out").vectorize(X, 8).call("specialize", Expr("GT", (scalar(), number(4))))
    schedule.append(Directive("out", "parallel", (Y,), branch=schedule[-1].args))
    Calls(schedule, "f").level("compute", "out", Y).call("fold_storage", Y, 2)
    pipeline = applied(schedule).pipeline
    facts = as_facts(read_schedule(pipeline), read_nests(pipeline), names(), ["out"])
    vectors = {
        "vectorized": "over x_inner by 8",
        "looped": "over y, x, x_inner",
        "split": "in x by 8 with ShiftInwards",
    }
    assert facts["out"] == vectors | {"specialized": "for n > 4", "computed": "at root"}
    assert facts["out.specialize(n > 4)"] == vectors | {"parallel": "over y"}
    assert facts["f"] == {"looped": "over y, x", "computed": "at out.y", "folded": "over y by 2"}
    assert facts["g"] == {"computed": "inline"}
    assert facts["total.update(0)"] == {"looped": "over y, x, r.y, r.x"}
