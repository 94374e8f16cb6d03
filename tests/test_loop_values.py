"""Holds the loops' values that the player shows to the same loops, written out in Python."""

import halide as hl
import pytest

import harness
from harness.render.cards import in_view
from harness.scene.clock import store_timing
from harness.scene.code import code_blocks
from harness.scene.loops import NO_VALUE
from harness.scene.nest import loop_lines
from harness.scene.scene import Scene

x, y, xo, yo, xi, yi = hl.vars("x y xo yo xi yi")


def shown(schedule):
    """The known values at each step, for two Funcs of 5 by 3 points."""

    @harness.pipeline(size=(5, 3))
    def pair(width, height):
        f, g = hl.Func("f"), hl.Func("g")
        f[x, y] = x + y
        g[x, y] = f[x, y] * 2
        schedule(f, g)
        return g

    run = harness.run(pair)
    scene = Scene(run.trace, run.figures, [], store_timing(run.trace), reuse=False, loops=True)
    return [tuple(step[step != NO_VALUE]) for step in scene.loop_values.T[1:-1]]


@pytest.mark.parametrize("tail", ["ShiftInwards", "GuardWithIf"])
def test_tiles_with_tails(tail):
    def schedule(f, g):
        g.tile(x, y, xo, yo, xi, yi, 2, 2, getattr(hl.TailStrategy, tail))

    loops = [(a, b, c, d) for a in range(2) for b in range(3) for c in range(2) for d in range(2)]
    guarded = [(a, b, c, d) for a, b, c, d in loops if 2 * a + c < 3 and 2 * b + d < 5]
    assert shown(schedule) == (guarded if tail == "GuardWithIf" else loops)


def test_a_producer_shows_the_loops_of_its_consumer_around_its_own():
    def schedule(f, g):
        g.split(x, xo, xi, 3)
        f.compute_at(g, xo)

    expected = []
    for row in range(3):
        for piece, start in enumerate((0, 2)):
            expected += [(row, piece, start + at) for at in range(3)]
            expected += [(row, piece, at) for at in range(3)]
    assert shown(schedule) == expected


def test_a_sliding_loop_is_unknown_while_it_may_be_filling_its_window():
    def schedule(f, g):
        f.store_root().compute_at(g, y)

    first, second = [(at,) for at in range(5)], [(1, at) for at in range(5)]
    assert shown(schedule)[:15] == [*first, *((0, at) for at in range(5)), *second]


def test_fused_and_vectorized_loops():
    def schedule(f, g):
        g.split(x, xo, xi, 2).vectorize(xi).fuse(xo, y, yo)

    assert shown(schedule) == [(at,) for at in range(9)]


def test_funcs_that_are_computed_together_each_have_their_own_loops(run):
    body = """
        f[x, y] = x
        g[x, y] = y
        h[x, y] = f[x, y] + g[x, y]
        f.compute_root().unroll(x, 2)
        g.compute_root().vectorize(x, 4).compute_with(f, y)
        return h
    """
    nests = [line.loops for line in loop_lines(run((4, 2), body).trace) if line.stages]
    assert [loops[-1].name for loops in nests] == ["x.inner", "x.inner", "x"]


def test_a_where_leaves_its_loops_unknown():
    def schedule(f, g):
        r = hl.RDom([(0, 6)])
        r.where(r.x % 3 == 1)
        g[x, y] += r.x

    assert shown(schedule) == [(b, a) for b in range(3) for a in range(5)] + [()] * 30


def test_the_code_has_the_users_names_and_marks(pipeline_file):
    source = """
        @harness.pipeline(size=(4, 4))
        def mine():
            a, b, r = hl.Var(), hl.Var(), hl.RDom([(0, 2), (0, 3)], "r")
            first, out = hl.Func("rows"), hl.Func("out")
            first[a, b] = a + b
            out[a, b] += first[a + r.x, b + r.y]
            first.compute_root()
            return out
    """
    names = " ".join(f"v{number}" for number in range(12))
    trace = harness.run(pipeline_file(source, f"{names}.py")).trace
    schedule, nest = (
        {line.text.strip(): line for line in each.lines} for each in code_blocks(trace)
    )
    assert schedule["first.compute_root()"].stages == {(trace.func("rows").index, 0)}
    assert [loop.name for loop in nest["out(...) = ..."].loops] == ["b", "a", "r.y", "r.x"]
    assert "for r.y in [0, 2]:" in nest
    assert names in trace.func("rows").note.lines[0].place


def marks(trace, block):
    return [
        {f"{trace.funcs[func].name}:{stage}" for func, stage in line.stages}
        for line in code_blocks(trace)[block].lines
    ]


def test_a_line_is_marked_for_the_func_that_it_schedules_under_any_name(pipeline_file):
    source = """
        x, y, u = hl.vars("x y u")
        r = hl.RDom([(0, 2), (0, 2)], "r")

        @harness.pipeline(size=(4, 4))
        def mine():
            a, b, total = hl.Func("a"), hl.Func("b"), hl.Func("total")
            a[x, y] = x + y
            b[x, y] = a[x, y] * 2
            total[x, y] += b[x + r.x, y + r.y]
            return total

        @mine.schedule
        def named(a, b, total):
            for each in (a, b):
                each.compute_root()
            a.in_(b).compute_at(b, y)
            a.compute_at(a.in_(b), x)
            update = total.update()
            update.unroll(x, 2)
            partial = update.rfactor(r.y, u)
            (partial.reorder(y, x)
                .update().reorder(y, x))
    """
    trace = harness.run(pipeline_file(source), "named").trace
    assert marks(trace, 0) == [
        set(), {"a:0", "b:0"}, {"a_in_b:0"}, {"a:0"}, {"total:1"}, {"total:1"},
        {"total_intm:0", "total_intm:1"}, {"total_intm:0"}, {"total_intm:1"},
    ]  # fmt: skip


UNROLL, FAIL = ".unroll(x, 2)", "; f.specialize_fail('narrow')"


@pytest.mark.parametrize(("change", "stages"), [(UNROLL, [0, 0, 1]), (FAIL, [0, 1])])
def test_a_specialization_is_not_taken_for_an_update(run, change, stages):
    body = f"""
        f[x] = x
        f[x] += 1
        f.specialize(f.output_buffer().width() > 2){change}
        return f
    """
    lines = [line for line in loop_lines(run((4,), body).trace) if line.stages]
    assert [min(line.stages)[1] for line in lines] == stages
    assert lines[0].loops[-1].name == ("x.inner" if change == UNROLL else "x")


def test_an_undefined_pure_stage_has_no_line(run):
    body = """
        r = hl.RDom([(1, 3)])
        f[x] = hl.undef(hl.Int(32))
        f[0] = 1
        f[r.x] = f[r.x - 1] * 2
        return f
    """
    lines = [line for line in loop_lines(run((4,), body).trace) if line.stages]
    found = [(min(line.stages)[1], [loop.name for loop in line.loops]) for line in lines]
    assert found == [(1, []), (2, ["r.x"])]


def test_a_long_nest_keeps_the_loops_around_the_running_line_in_view(run):
    body = """
        f[x, y] = x + y
        g[x, y] = f[x, y] * 2
        h[x, y] = g[x, y] + 1
        h.split(y, yo, yi, 2).parallel(yo).vectorize(x, 4)
        f.compute_at(h, yo)
        g.compute_at(h, yo)
        return h
    """
    lines = loop_lines(run((8, 4), body).trace)
    texts = [line.text.strip() for line in lines]
    assert [texts[at] for at in in_view(lines, texts.index("h(...) = ..."), 6)] == [
        "parallel y.yo:",
        "consume g:",
        "for y.yi in [0, 1]:",
        "for x.x:",
        "vectorized x.inner in [0, 3]:",
        "h(...) = ...",
    ]
    assert in_view(lines, 0, 100) == [*range(len(lines))]
