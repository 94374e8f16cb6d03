"""Memory is that of the untraced code, in the run that was made."""

from itertools import groupby

import pytest

from harness.scene.clock import store_timing
from harness.scene.legend import view_of
from harness.scene.scene import Scene


def bytes_in_turn(traced):
    """What the film counts as held, each time that this changes."""
    scene = Scene(traced.trace, traced.figures, [], store_timing(traced.trace), reuse=False)
    return [held for held, _ in groupby(scene.steps["bytes"].tolist())]


def memory(figures, name=None):
    own = figures.funcs[name] if name else figures
    return own.peak_heap_bytes, own.peak_stack_bytes


@pytest.mark.parametrize(("points", "heap", "stack"), [(8192, 16_385, 0), (64, 0, 129)])
def test_padding_counts_and_can_push_an_allocation_onto_the_heap(run, points, heap, stack):
    body = f"""
        f[x] = hl.u8(x)
        g[x] = f[2 * x]
        f.compute_root().bound(x, 0, {2 * points})
        return g.bound(x, 0, {points}).vectorize(x, 16)
    """
    figures = run((points,), body).figures
    assert (*memory(figures), figures.peak_bytes) == (heap, stack, heap + stack)


@pytest.mark.parametrize(("width", "expected"), [(8, (0, 36)), (12, (52, 0))])
def test_only_the_specialization_that_ran_holds_memory(run, width, expected):
    body = """
        f[x, y] = x + y
        g[x, y] = f[x, y] + f[x + 1, y]
        f.compute_at(g, y)
        g.specialize(g.output_buffer().width() == 8)
        return g
    """
    assert memory(run((width, 2), body).figures, "f") == expected


def test_each_lane_has_storage_of_its_own(run):
    body = """
        f[x, y] = x * y
        g[x, y] = f[x, y] + f[x + 1, y]
        g.split(x, x, xi, 4).vectorize(xi)
        f.compute_at(g, xi)
        return g
    """
    own = run((8, 2), body).figures.funcs["f"]
    assert (own.storage, own.lanes, own.peak_stack_bytes) == ([2, 1], 4, 32)
    assert (own.unused, own.folded) == (0, False)


def test_reuse_is_unknown_where_halide_does_not_say_which_lane_runs(run):
    body = """
        f[x, y] = x * y
        f[x, y] += 1
        g[x, y] = f[x, y] + f[x + 1, y]
        h[x, y] = g[x, y]
        g.compute_root().split(x, x, xi, 4).vectorize(xi)
        f.compute_at(g, xi).update().vectorize(x, 3, hl.TailStrategy.GuardWithIf)
        return h
    """
    traced = run((8, 2), body)
    figures, own = traced.figures, traced.figures.funcs["f"]
    assert (own.stores, own.lanes, own.unused, own.distance) == (64, 4, None, None)
    assert (figures.distance, figures.cache_misses, figures.funcs["g"].unused) == (None, None, 0)
    assert any("one vector lane at a time" in remark for remark in figures.remarks)
    scene = Scene(traced.trace, figures, [], store_timing(traced.trace), reuse=True)
    assert "which vector lane" in view_of([scene], "reuse").legend[0].label


def test_a_memoized_func_holds_its_own_bytes_in_any_number_of_blocks(run):
    body = """
        table = hl.Func("table")
        table[x] = x
        f[x] = table[x]
        table.compute_root().memoize()
        f.realize([100])
        g[x, y] = x * y
        h[x, y] = g[x, y] + y
        g.compute_at(h.split(x, x, xi, 2), x).memoize()
        return h
    """
    figures = run((100, 100), body).figures
    assert (*memory(figures, "g"), figures.funcs["g"].allocations) == (40_000, 0, 5000)
    assert figures.peak_heap_bytes > 40_000 + 5000 * 100  # The cache's records.


@pytest.mark.parametrize(("level", "size"), [("y", (16, 16)), ("x", (80, 80))])
def test_a_stage_that_a_select_skips_leaves_every_figure_known(run, level, size):
    body = f"""
        f[x, y] = x + y
        g[x, y] = hl.select(y < 4, f[x, y], 0)
        f.compute_at(g, {level})
        return g
    """
    traced = run(size, body)
    assert not traced.trace.interleaved
    assert (traced.figures.funcs["f"].stores, traced.figures.unused) == (4 * size[0], 0)
    assert memory(traced.figures) == ((64, 0) if level == "y" else (0, 4))


def test_async_producers_side_by_side_add_up(run):
    body = """
        e = hl.Func("e")
        e[x, y] = x
        f[x, y] = e[x, y] + e[x + 1, y]
        g[x, y] = x * y
        h[x, y] = f[x, y] + g[x, y]
        e.compute_at(f, y), f.compute_root().async_(), g.compute_at(h, y)
        return h
    """
    assert memory(run((8, 4), body).figures) == (128 + 36 + 32, 0)


def test_names_that_are_no_words(run):
    body = """
        odd, side = hl.Func("a (b], c"), hl.Param(hl.Int(32), "the side", 5)
        odd[x] = x
        g[x] = odd[x] + odd[x + side]
        odd.compute_at(g.split(x, hl.Var("x out"), xi, 4), hl.Var("x out"))
        return g
    """
    figures = run((8,), body).figures
    assert (*memory(figures), figures.allocations) == (36, 0, 2)


def test_lanes_that_need_different_sizes_each_get_the_largest(run):
    body = """
        f[x] = x
        g[x] = f[x] + f[0]
        g.split(x, xo, xi, 4).vectorize(xi)
        f.compute_at(g, xi)
        return g
    """
    assert run((8,), body).figures.funcs["f"].peak_heap_bytes == 4 * 8 * 4


def test_a_producers_own_vectors_lie_within_its_lanes_storage(run):
    body = """
        f[x] = x
        g[x] = f[x] + f[x + 1]
        g.split(x, xo, xi, 4).vectorize(xi)
        f.compute_at(g, xi).vectorize(x, 2)
        return g
    """
    own = run((4,), body).figures.funcs["f"]
    assert (own.storage, own.lanes, own.stores, own.unused) == ([2], 4, 8, 0)


@pytest.mark.parametrize(
    "on", ["True", "hl.Param(hl.Bool(), 'on', True)"], ids=["plain", "skippable"]
)
def test_the_film_gives_back_a_stage_of_a_chain_when_halide_does(run, on):
    body = f"""
        f[x, y] = x + y
        g[x, y] = f[x, y] * 2
        h[x, y] = g[x, y] + 1
        out = hl.Func("out")
        out[x, y] = hl.select({on}, h[x, y], 0)
        f.compute_root(), g.compute_root(), h.compute_root()
        return out
    """
    traced = run((16, 16), body)
    assert max(bytes_in_turn(traced)) == traced.figures.peak_bytes == 2 * 16 * 16 * 4


def test_the_film_gives_back_each_element_of_a_tuple_on_its_own(run):
    body = """
        f[x, y] = (x + y, hl.u8(x - y))
        g[x, y] = f[x, y][0] * 2
        h[x, y] = f[x, y][1] * 3
        out = hl.Func("out")
        out[x, y] = g[x, y] + h[x, y]
        f.compute_root(), g.compute_root(), h.compute_root()
        return out
    """
    assert bytes_in_turn(run((4, 4), body)) == [0, 64 + 16, 80 + 64, 16 + 64 + 16, 64 + 16, 0]


def test_hoisted_storage_is_given_back_and_each_task_has_its_own(run):
    body = """
        f[x, y] = x + y
        g[x, y] = f[x, y] + f[x, y + 1]
        h[x, y] = g[x, y]
        g.compute_root().split(y, yo, yi, 2){}
        f.compute_at(g, yi).hoist_storage(g, yo)
        return h
    """
    rows, whole = 8 * 2 * 4, 8 * 8 * 4
    assert bytes_in_turn(run((8, 8), body.format(""))) == [0, whole + rows, whole, 0]
    assert bytes_in_turn(run((8, 8), body.format(".parallel(yo)"))) == [
        0,
        whole + 4 * rows,
        whole,
        0,
    ]
