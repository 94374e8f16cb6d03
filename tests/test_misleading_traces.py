"""Where Halide's own trace is wrong or silent, a pipeline that we run is still told truly."""

import math
from itertools import pairwise

import numpy as np
import pytest

import harness

BOTH = pytest.mark.parametrize("encoding", ["binary", "text"])


@BOTH
def test_vectors_over_three_channels_have_exact_coordinates(run, encoding):
    body = """
        f[x, y, c] = x + 10 * y + 100 * c
        g[x, y, c] = f[x, y, c] + 1000
        f.compute_root().vectorize(x, 5)
        return g.reorder(c, x, y).bound(c, 0, 3).vectorize(c)
    """
    traced = run((5, 2, 3), body, encoding=encoding)
    for accesses, offset in ((traced.trace.stores("g"), 1000), (traced.trace.loads("f"), 0)):
        assert len(accesses.values) == 30
        assert (accesses.coordinates @ (1, 10, 100) + offset == accesses.values).all()
    assert (traced.figures.funcs["g"].vector_width, traced.figures.complete) == (3, True)


@pytest.mark.parametrize("width", [6, 9])
def test_predicated_stores_count_once(run, width):
    body = "f[x] = x\nreturn f.vectorize(x, 4, hl.TailStrategy.PredicateStores)"
    traced = run((width,), body)
    assert traced.trace.stores("f").coordinates.ravel().tolist() == list(range(width))
    assert traced.figures.recomputed == 0


@pytest.mark.parametrize("width", [6, 9])
def test_predicated_loads_count_once(run, width):
    body = """
        f[x] = x
        g[x] = f[x] + f[x + 20]
        h[x] = g[x]
        f.compute_root()
        g.compute_root().vectorize(x, 4, hl.TailStrategy.PredicateLoads)
        return h
    """
    loads = run((width,), body).trace.loads("f")
    assert sorted(loads.values) == [*range(width), *range(20, 20 + width)]


@BOTH
def test_vectorized_bools_are_unpacked(run, encoding):
    traced = run((24,), "f[x] = x % 3 == 0\nreturn f.vectorize(x, 12)", encoding=encoding)
    assert traced.trace.stores("f").values.tolist() == [x % 3 == 0 for x in range(24)]


@BOTH
def test_every_type_reads_back(run, encoding):
    body = """
        ints = [hl.i8(x - 2), hl.u8(x + 250), hl.i16(-300 * x), hl.u32(-x), hl.i64(x - 2) << 60]
        floats = [hl.f32(x) / 4, hl.f64(x) * -1.5, hl.cast(hl.Float(16), x) / 2]
        f[x] = (*ints, hl.u64(-x), *floats)
        return f.vectorize(x, 2)
    """
    traced = run((4,), body, encoding=encoding)
    assert len(traced.outputs) == 9
    for element, expected in enumerate(traced.outputs.values()):
        values = traced.trace.stores("f", element).values
        assert (values.dtype, values.tolist()) == (expected.dtype, expected.tolist())
    assert (traced.figures.stores, traced.figures.points) == (36, 4)


@BOTH
def test_bfloat16_is_read_or_said_to_be_missing(run, encoding):
    body = """
        f[x] = hl.cast(hl.Type(hl.TypeCode(4), 16, 1), x) / 2
        g[x] = hl.f32(f[x])
        f.compute_root()
        return g
    """
    traced = run((4,), body, encoding=encoding)
    values = traced.trace.stores("f").values
    assert traced.figures.funcs["f"].type == "bfloat16"
    if encoding == "binary":
        assert values.tolist() == [0, 0.5, 1, 1.5]
    else:
        assert np.isnan(values).all()
        assert traced.figures.first_nonfinite is None
        assert "bfloat16" in traced.figures.remarks[0]


def test_async_is_counted_and_its_order_is_not_guessed(run):
    body = """
        f[x, y] = x + y
        g[x, y] = f[x, y] + f[x, y + 1]
        f.store_root().compute_at(g, y).fold_storage(y, 4).async_()
        return g
    """
    figures = run((8, 8), body).figures
    producer = figures.funcs["f"]
    assert (producer.stores, producer.loads, producer.recomputed) == (72, 128, 0)
    assert (figures.peak_heap_bytes, producer.storage) == (8 * 4 * 4, [8, 4])
    assert (figures.cache_misses, figures.distance, figures.complete) == (None, None, True)


@pytest.mark.parametrize("more", ["", ".hoist_storage(g, y).ring_buffer(2)"])
def test_the_tasks_around_an_async_producer_are_counted(run, more):
    body = f"""
        f[x, y] = x + y
        g[x, y] = f[x, y] + f[x, y + 1]
        g.split(y, y, yi, 2).parallel(y)
        f.compute_at(g, yi).async_(){more}
        return g
    """
    figures = run((8, 8), body).figures
    assert (figures.parallel_tasks, figures.task_balance, figures.serial_share) == (4, 1, 0)
    assert figures.work_per_task == 2 * (16 + 16 + 8)
    assert (figures.cache_misses, figures.distance, figures.unused) == (None, None, None)


@BOTH
def test_an_async_producer_does_not_part_a_vector_from_its_mask(run, encoding):
    body = """
        f[x, y] = x + y
        g[x, y] = f[x, y] + f[x, y + 1]
        g.vectorize(x, 4, hl.TailStrategy.PredicateStores)
        f.store_root().compute_at(g, y).fold_storage(y, 8).async_()
        return g
    """
    own = run((202, 200), body, encoding=encoding).figures.funcs["g"]
    assert (own.stores, own.points, own.recomputed) == (202 * 200, 202 * 200, 0)


@BOTH
def test_compute_with_keeps_each_funcs_updates_apart(run, encoding):
    body = """
        r = hl.RDom([(0, 2)])
        f[x, y], g[x, y] = x, y
        f[x, y] += r.x
        h[x, y] = f[x, y] + g[x, y]
        f.compute_root()
        g.compute_root().compute_with(f, y)
        return h
    """
    funcs = run((4, 4), body, encoding=encoding).figures.funcs
    assert [(funcs[n].stores, funcs[n].updates, funcs[n].recomputed) for n in "fg"] == [
        (48, 32, 0),
        (16, 0, 0),
    ]


def test_a_local_buffer_outlives_the_pipeline_function(run):
    body = """
        f[x] = hl.Buffer(np.arange(1 << 20, dtype=np.int32) + 7, name="table")[x]
        param = hl.ImageParam(hl.Int(32), 1, "param")
        param.set(hl.Buffer(np.arange(1 << 20, dtype=np.int32)))
        g[x] = f[x] + param[x]
        del param
        return g
    """
    traced = run((4,), body)
    assert traced.outputs["g"].tolist() == [7, 9, 11, 13]
    assert [name for name, own in traced.figures.funcs.items() if own.role == "input"] == [
        "table",
        "param",
    ]


def test_an_enlarged_output_is_reported(run):
    traced = run((3,), "f[x] = x\nreturn f.vectorize(x, 8)")
    assert "enlarged f from 3 to 8" in traced.figures.remarks[0]
    assert traced.figures.funcs["f"].bounds == [(-5, 2)]
    assert traced.outputs["f"].tolist() == [0, 1, 2]


def test_reductions_are_updates_not_recomputation(run):
    body = """
        r = hl.RDom([(0, 20)])
        f[x] = 0
        f[r.x % 4] += 1
        g[x] = hl.undef(hl.Int(32))
        g[x] = 1
        h[x] = hl.sum(f[(x + r.x) % 4]) + g[x]
        f.compute_root(), g.compute_root()
        return h.vectorize(x, 4)
    """
    funcs = run((8,), body).figures.funcs
    counts = {name: (own.stores, own.updates, own.recomputed) for name, own in funcs.items()}
    assert counts == {"f": (24, 20, 0), "g": (8, 8, 0), "sum": (168, 160, 0), "h": (8, 0, 0)}


@pytest.mark.parametrize("update", ["f[x] + 1", "-1"])
def test_a_tile_that_stores_again_in_a_full_box_is_no_update(run, update):
    body = f"""
        f[x] = x
        f[x] = {update}
        f.split(x, xo, xi, 8, hl.TailStrategy.GuardWithIf)
        f.split(xi, xi, yi, 7, hl.TailStrategy.ShiftInwards)
        f.update().unscheduled()
        return f
    """
    own = run((5,), body).figures.funcs["f"]
    assert (own.stores, own.recomputed, own.updates) == (14, 4, 5)  # 0 to 4, 1 to 4, then 0 to 4.


@pytest.mark.parametrize(("bound", "heap", "stack"), [("h", 128, 0), ("h.bound(x, 0, 16)", 0, 128)])
def test_early_frees_lower_the_peak(run, bound, heap, stack):
    body = f"""
        e = hl.Func("e")
        e[x] = x
        f[x] = e[x] + 1
        g[x] = f[x] + 1
        h[x] = g[x] + 1
        e.compute_root(), f.compute_root(), g.compute_root()
        return {bound}
    """
    figures = run((16,), body).figures
    assert (figures.peak_heap_bytes, figures.peak_stack_bytes) == (heap, stack)


def test_hoisted_and_ring_buffered_storage(run):
    body = """
        f[x, y] = x + y
        g[x, y] = f[x, y] * 2
        h[x, y] = g[x, y] + g[x, y + 1]
        f.compute_at(h, y).hoist_storage_root()
        g.compute_at(h, y).hoist_storage_root().ring_buffer(2)
        return h
    """
    figures = run((8, 4), body).figures
    assert [figures.funcs[name].peak_heap_bytes for name in "fg"] == [64, 128]
    assert figures.peak_heap_bytes == 192


def test_a_fold_in_a_tiny_stack_allocation_is_found(run):
    body = """
        f[x, y] = x + y
        g[x, y] = f[x, y] + f[x, y + 1]
        g.tile(x, y, xo, yo, xi, yi, 4, 8, hl.TailStrategy.GuardWithIf)
        f.store_at(g, xo).compute_at(g, yi)
        return g
    """
    producer = run((8, 8), body).figures.funcs["f"]
    assert (producer.folded, producer.storage, producer.peak_stack_bytes) == (True, [4, 2], 32)


@BOTH
def test_nested_and_fused_parallel_loops(run, encoding):
    body = """
        f[x, y] = x + y
        g[x, y] = f[x, y]
        f.compute_root().parallel(y).split(x, xo, xi, 4, hl.TailStrategy.GuardWithIf).parallel(xo)
        return g.tile(x, y, xo, yo, xi, yi, 3, 2).fuse(xo, yo, c).parallel(c)
    """
    figures = run((6, 4), body, encoding=encoding).figures
    assert figures.parallel_tasks == 4 + 4 * 2 + 4
    assert figures.task_balance == (24 + 24 + 48) / (24 + 32 + 48)
    assert figures.serial_share == 0


def test_the_first_nan_names_its_loads(run):
    body = """
        f[x] = hl.f32(2 - x)
        g[x] = hl.sqrt(f[x] + f[x + 1])
        f.compute_root()
        return g.vectorize(x, 4)
    """
    first = run((8,), body).figures.first_nonfinite
    assert (first.func, first.coordinates, first.value) == ("g", [2], "nan")
    assert sorted((load.coordinates, load.value) for load in first.loads) == [([2], 0), ([3], -1)]


def test_the_first_nan_of_a_vector_reduction_is_a_store_of_its_func(run):
    body = """
        src, r = harness.image("src", hl.Float(32), (16,)), hl.RDom([(0, 16)])
        f[x] = 0.0
        f[x] += hl.sqrt(src[r.x] + 3 - r.x)
        f.update().atomic().vectorize(r.x, 8)
        return f
    """
    first = run((2,), body).figures.first_nonfinite
    assert (first.func, first.coordinates, first.value) == ("f", [0], "nan")


@pytest.mark.parametrize(
    ("written", "result", "first"),
    [
        ("x < 0", "hl.min(x, hl.u8(hl.is_nan(k[x])))", None),
        ("x < 0", "k[x]", ("h", [0])),
        ("x == 2", "k[x]", ("g", [2])),
    ],
)
def test_a_nan_from_unwritten_memory_counts_only_in_an_output(run, written, result, first):
    body = f"""
        k = hl.Func("k")
        f[x] = hl.select({written}, hl.f32(x), hl.undef(hl.Float(32)))
        g[x] = hl.sqrt(-1 - hl.abs(f[x]))
        k[x] = g[x] + 1
        h[x] = {result}
        f.compute_root(), g.compute_root().vectorize(x, 4), k.compute_root()
        return h
    """
    found = run((4,), body).figures.first_nonfinite
    assert (found and (found.func, found.coordinates)) == first


def test_a_nan_in_a_scan_with_no_start_is_found_where_it_arises(run):
    body = """
        r = hl.RDom([(1, 3)])
        f[x] = hl.undef(hl.Float(32))
        f[0] = 1.0
        f[r.x] = hl.sqrt(f[r.x - 1]) - 1
        g[x] = f[x]
        return g
    """
    first = run((4,), body).figures.first_nonfinite
    assert (first.func, first.coordinates) == ("f", [3])


def test_prints_and_own_tracing_never_reach_the_trace(run, capfd):
    body = """
        print("Store f.0(99) = 1")
        import os; os.write(1, b"raw bytes")
        f[x] = hl.print(x, "Store f.0(98) = 1")
        return f.trace_stores()
    """
    for encoding in ("binary", "text"):
        figures = run((3,), body, encoding=encoding).figures
        assert (figures.stores, figures.complete) == (3, True)
        printed = capfd.readouterr()
        assert (printed.out, "raw bytes" in printed.err) == ("", True)


def test_namesakes_and_wrappers_stay_apart(run):
    body = """
        first, second = hl.Func("stage 1 (é<)"), hl.Func("stage 1 (é<)")
        first[x] = x
        second[x] = first[x] + first[x + 1]
        g[x] = second[x]
        first.compute_root(), second.compute_root(), second.in_(g).compute_at(g, x)
        return g
    """
    figures = run((4,), body, encoding="text").figures
    chain = ["stage 1 (é<)", "stage 1 (é<)$1", "stage 1 (é<)_in_g", "g"]
    assert [(edge.producer, edge.consumer) for edge in figures.dataflow] == list(pairwise(chain))
    assert [own.stores for own in figures.funcs.values()] == [5, 4, 4, 4]


def test_a_scalar_and_several_outputs(run):
    body = """
        r = hl.RDom([(0, 4)])
        f[x, y] = x - y
        g[()] = hl.sum(f[r.x, r.x + 1])
        return f, g
    """
    traced = run((4, 5), body)
    assert traced.outputs["g"] == -4
    assert (traced.figures.funcs["g"].points, traced.figures.funcs["g"].bounds) == (1, [])


def test_a_long_wait_keeps_twelve_binary_digits(run):
    distance = run((10_001,), "f[x] = x\ng[x] = f[x]\nf.compute_root()\nreturn g").figures.distance
    # The load of point x comes 10,001 + x accesses after its store.
    assert (distance.median, distance.p95) == (15_000, 19_496)
    assert distance.histogram == [0] * 13 + [16_384 - 10_001, 20_002 - 16_384]
    assert math.isclose(distance.p95, 19_501, rel_tol=2**-11)


def test_without_the_hooks_the_lowered_code_still_gives_tasks_and_memory(pipeline_file):
    path = pipeline_file("""
        import harness.compiler.hooks
        harness.compiler.hooks.find_hooks = lambda: None

        @harness.pipeline(size=(4, 4))
        def mine():
            f = hl.Func("f")
            f[x, y] = x
            return f.parallel(y)
    """)
    for encoding in ("binary", "text"):
        figures = harness.run(path, encoding=encoding).figures
        assert (figures.stores, figures.parallel_tasks, figures.peak_heap_bytes) == (16, 4, 0)


def test_inlined_calls_are_counted_after_halide_merges_them(run):
    body = """
        src = harness.image("src", hl.Int(32), (20, 20))
        f[x, y] = src[x, y] * 3
        g[x, y] = sum(f[x + i, y + j] for i in range(3) for j in range(3))
        h[x, y] = sum(g[2 * x + i, y + j] for i in range(3) for j in range(3))
        return h
    """
    funcs = run((2, 2), body).figures.funcs
    assert (funcs["g"].calls, funcs["f"].calls, funcs["src"].loads) == (4 * 9, 4 * 25, 4 * 25)


@pytest.mark.parametrize(
    ("index", "points"),
    [("x / 4, y", 8), ("x, 0", 8), ("hl.min(x, 3), y", 16), ("3 - y, 2 * x + 1", 32)],
)
def test_an_inlined_func_has_the_points_that_its_callers_reach(run, index, points):
    figures = run((8, 4), f"f[x, y] = x * y \n g[x, y] = f[{index}] + 1 \n return g").figures
    own = figures.funcs["f"]
    assert (own.calls, own.points, own.recomputed, own.stores) == (32, points, 32 - points, None)
    assert figures.recompute_ratio == 64 / (32 + points)


def test_the_iterations_that_a_where_turns_down(run):
    body = """
        mask = hl.Buffer(np.int32([1, 0, 0, 1]), name="mask")
        v, r = hl.Buffer(np.float32([1, 1, 1, 0]), name="v"), hl.RDom([(0, 4)])
        g[x] = mask[x] * 2
        r.where(g[r.x] > 0)
        f[x] = hl.f32(0)
        f[r.x] = 1 / v[r.x]
        return f
    """
    figures = run((4,), body).figures
    assert figures.funcs["g"].calls == 4
    loads = [(load.func, load.coordinates) for load in figures.first_nonfinite.loads]
    assert loads == [("v", [3]), ("g", [3])]


def test_what_an_extern_stage_reads_is_not_called_unused(run):
    """Any C function that returns 0 will do for the stage."""
    body = """
        f[x] = x
        g.define_extern("sched_yield", [hl.ExternFuncArgument(f)], hl.Int(32), 1)
        h[x] = g[x]
        f.compute_root().bound(x, 0, 4), g.compute_root()
        return h
    """
    figures = run((4,), body).figures
    own = figures.funcs["f"]
    assert (own.stores, own.loads, own.unused, figures.cache_misses) == (4, None, None, None)


@pytest.mark.parametrize("level", ["compute_root()", "compute_at(g, y)"])
def test_a_memoized_func_is_computed_once_and_owns_its_block(run, level):
    body = f"f[x] = x * x \n g[x, y] = f[x] + y \n f.{level}.memoize() \n return g"
    figures = run((13, 4), body).figures
    own = figures.funcs["f"]
    assert (own.stores, own.unused) == (13, 0)
    assert 13 * 4 <= own.peak_heap_bytes < figures.peak_heap_bytes


def test_an_output_bounded_below_its_size_is_refused(run):
    with pytest.raises(harness.PipelineFailed, match="bounds f to 16, so it cannot give 32"):
        run((32,), "f[x] = x \n return f.bound(x, 0, 16)")


def test_bfloat16_inputs_and_outputs_are_float32_arrays(run):
    body = """
        src = harness.image("src", hl.BFloat(16), (3, 2))
        f[x, y] = src[x, y] * 2
        return f
    """
    given = np.float32([[1, 2.5, -3], [0, 2.0**100, 7]])
    assert run((3, 2), body, inputs={"src": given}).outputs["f"].tolist() == (2 * given).tolist()


def test_a_param_is_set_by_its_name(run):
    body = 'f[x] = x * hl.Param(hl.Int(32), "gain", 3) \n return f'
    assert run((3,), body, params={"gain": "5"}).outputs["f"].tolist() == [0, 5, 10]


def test_funcs_that_an_autoscheduler_pastes_away_are_inlined(run):
    body = """
        src = harness.image("src", hl.Int(32), (17, 16))
        f[x, y] = src[x, y] * src[x, y]
        g[x, y] = f[x, y] + 1
        h[x, y] = g[x, y] + g[x + 1, y]
        return h
    """
    figures = run((16, 16), body, schedule="auto:Mullapudi2016").figures
    assert figures.funcs["f"].inlined and figures.funcs["f"].calls == figures.funcs["src"].loads


def test_an_index_that_was_never_stored_does_not_follow_the_heaps_past(pipeline_file):
    path = pipeline_file("""
        @harness.pipeline(size=(1,))
        def lookup():
            index, table, out = hl.Func("index"), hl.Func("table"), hl.Func("out")
            index[x] = hl.undef(hl.UInt(8))
            index[0] = hl.u8(0)
            table[x] = x
            r = hl.RDom([(0, 3000)])
            out[x] = hl.sum(table[hl.i32(index[r])])
            index.compute_root().store_in(hl.MemoryType.Heap)
            table.compute_root()
            return out
    """)
    assert not harness.run(path).trace.loads("table").coordinates.any()


def test_a_vector_reduction_stores_after_each_whole_vector(run):
    body = """
        r = hl.RDom([(0, 8)], "r")
        f[y] = 0
        f[y] += hl.Buffer(np.arange(1, 9, dtype=np.int32), "terms")[r.x]
        f.update().atomic().vectorize(r.x, 4)
        return f
    """
    assert run((2,), body).trace.stores("f").values.tolist() == [0, 0, 10, 36, 10, 36]
