"""The tree of the lowered code, and what is counted from it."""

import halide as hl
import numpy as np
import pytest

from harness.analysis.provenance import Lineage, sources_of
from harness.compiler import tree, version
from harness.compiler.expressions import Values
from harness.compiler.lowered import Lowered
from harness.compiler.parsing import Unreadable
from harness.errors import BadInput
from harness.jobs.kinds import CountJob, MachineCodeJob
from harness.runs.variants import find_variants
from harness.schedule.model import ScheduledFunc
from harness.spec.request import Request, Setup
from harness.subject.counts import count
from harness.subject.subject import Subject
from harness.workers.pool import Workers

x, y, xi, yi = hl.vars("x y xi yi")


def lowered(output):
    return Subject.of(hl.Pipeline(output)).lowered(hl.get_host_target())


def found(code, kind):
    return [each for each in code.root.walk() if isinstance(each, kind)]


def sized(output, *extents):
    given = {}
    for axis, extent in enumerate(extents):
        given[f"{output.name()}.min.{axis}"] = lambda: 0
        given[f"{output.name()}.extent.{axis}"] = lambda extent=extent: extent
    return given


def test_nodes_have_the_types_and_names_that_the_text_leaves_out():
    src, f = hl.ImageParam(hl.Int(16), 1, "in"), hl.Func("a (b")
    f[x] = hl.f32(src[x]) * 2**-30
    f.split(x, x, xi, 8, hl.TailStrategy.Predicate).vectorize(xi).never_partition_all()
    (store,) = (each for each in found(lowered(f), tree.Store) if each.predicate)
    (load,) = (part for part in store.value.walk() if isinstance(part, tree.Load))
    assert (store.name, str(store.value.type)) == (f.name(), "float32x8")
    assert (load.name, str(load.type)) == (src.name(), "int16x8")
    assert str(store.predicate.type) == str(load.predicate.type) == "uint1x8"


@pytest.mark.parametrize(
    "text", ["hoisted_storage {\n}", "f[0] = a ^ b", "f[0] = (a + b", "for (x, 0) {\n}", "if (a) {"]
)
def test_unknown_text_is_an_error(text):
    with pytest.raises(Unreadable):
        Lowered(text, [], {})


def test_depth_is_no_limit():
    lets = "".join(f"let t{n + 1} = t{n} + 1\n" for n in range(5000))
    text = f"{lets}for (x, 0, t5000) {{\n f[x] = {'(g[x] + ' * 5000}1{')' * 5000}\n}}"
    funcs = [ScheduledFunc("f"), ScheduledFunc("g")]
    counts = count(Lowered(text, [], {}), funcs, {"t0": lambda: 7}).funcs
    assert (counts["f"].stores, counts["g"].loads) == (5007, {"f": 5007 * 5000})


def test_guards_are_counted_at_a_size_that_no_array_could_hold():
    f = hl.Func("f")
    f[x, y] = x + y
    f.tile(x, y, xi, yi, 8, 8, hl.TailStrategy.GuardWithIf).never_partition_all()
    counts = count(lowered(f), [ScheduledFunc(f.name())], sized(f, 100_003, 99_999))
    assert counts.known and counts.work == 100_003 * 99_999


@pytest.mark.parametrize(
    ("lanes", "live"),
    [
        ("shuffle(ramp(x, 1, 2), 0, 1, 0, 0, 0, 1)", 6 + 4),
        ("concat_vectors(x3(x), ramp(x, 1, 3))", 5 + 4),
        ("interleave_vectors(x3(x), ramp(x, 2, 3))", 4 + 4),
        ("slice_vectors(ramp(x, 1, 12), 0, 2, 6)", 1 + 1),
        ("x2(ramp(x, 1, 3))", 4 + 2),
        ("ramp(ramp(x, 1, 2), x2(1), 3)", 3 + 1),
    ],
)
def test_a_mask_is_known_through_shuffles_and_nested_vectors(lanes, live):
    text = f"for (x, 0, 2) {{\n predicate ({lanes} < x6(2))\n f[ramp(0, 1, 6)] = x6(1)\n}}"
    counts = count(Lowered(text, [], {}), [ScheduledFunc("f")], {})
    assert (counts.known, counts.funcs["f"].stores) == (True, live)


@pytest.mark.parametrize("narrow", [hl.u8, hl.i16])
@pytest.mark.parametrize("width", [6, 100_001])
def test_a_predicated_tail_of_narrow_lanes_is_known(narrow, width):
    """Halide compares in the lanes' own type, and saturates the bound to fit it."""
    f = hl.Func("f")
    f[x] = narrow(x)
    f.vectorize(x, 4, hl.TailStrategy.Predicate).never_partition_all()
    counts = count(lowered(f), [ScheduledFunc(f.name())], sized(f, width))
    assert (counts.known, counts.work) == (True, width)


@pytest.mark.parametrize(
    "index",
    [
        lambda a, b: hl.u8(hl.min(hl.u16(a) + hl.u16(b), 255)),
        lambda a, b: hl.u8(hl.max(hl.i16(a) - hl.i16(b), 0)),
        lambda a, b: hl.u8((hl.u16(a) + hl.u16(b) + 1) / 2),
        lambda a, b: hl.u8((hl.u16(a) + hl.u16(b)) / 2),
        lambda a, b: (hl.u32(hl.u16(a) * hl.u16(b)) + 8) >> 4,
        lambda a, b: hl.i8(a) + hl.i8(b),
        lambda a, b: hl.absd(a, b),
        lambda a, b: hl.i32(a) << (hl.i32(b) % 5 - 2),
    ],
)
def test_intrinsics_have_the_values_that_halide_computes(index):
    f = hl.Func("f")
    f[x] = index(hl.u8(x * 37), hl.u8(x * 91 + 5))
    f.bound(x, 0, 32).vectorize(x)
    (store,) = found(lowered(f), tree.Store)
    assert Values({}).of(store.value).tolist() == np.asarray(f.realize([32])).tolist()


def test_another_halide_is_refused(monkeypatch):
    monkeypatch.setattr(version, "KNOWN_MAJOR", 20)
    version.require_known_halide.cache_clear()
    with pytest.raises(BadInput, match=r"only Halide 20, and this Python has Halide 21\.\d"):
        Subject.of(hl.Pipeline(hl.lambda_func(x, x)))


def accesses(run, name):
    """The figures, which the picture's cells must add up to."""
    own, trace = run.figures.funcs[name], run.trace
    assert (own.stores, own.loads) == (
        len(trace.stores(name).values),
        len(trace.loads(name).values),
    )
    return own.stores, own.loads


def test_a_load_that_halide_copies_counts_once(run):
    traced = run(
        (16, 2),
        """
        src = hl.BoundaryConditions.repeat_edge(harness.image("src", hl.Int(16), (16, 2)))
        g[x, y] = src[x, y] + 1
        total = hl.i32(g[x, y]) * 200 + hl.i32(g[x, y + 1]) * 824
        f[x, y] = hl.u8(hl.clamp((total + 512) >> 10, 0, 255))
        return f.vectorize(x, 16)
        """,
    )
    assert accesses(traced, "src") == (0, 64) and traced.figures.funcs["g"].calls == 64
    # The last row is read by both of its own taps, and by one of the row before.
    assert np.bincount(traced.trace.loads("src").coordinates[:, 1]).tolist() == [16, 48]


def test_lanes_that_share_a_load_count_it_once_and_all_know_their_source(run):
    traced = run(
        (32,),
        """
        g[x] = x * 3
        f[x] = g[x / 2] + 1
        g.compute_root()
        return f.align_bounds(x, 8).vectorize(x, 8)
        """,
    )
    assert accesses(traced, "g") == (16, 16)
    assert traced.trace.loads("g").coordinates.ravel().tolist() == [*range(16)]
    ((rows, _, _),), lineage, found = traced.trace.rows, Lineage.of(traced.trace), np.zeros(4, "i8")
    for point, store in enumerate(traced.trace.stores("f").positions):
        sources = found[: sources_of(rows, store, lineage, found)]
        assert rows["value"][sources].tolist() == [point // 2 * 3]


def test_a_scatter_under_a_test_of_data_loads_its_index_once(run):
    traced = run(
        (8,),
        """
        odd, keys = (hl.Buffer(np.arange(10, dtype="u1"), name) for name in ("odd", "keys"))
        r = hl.RDom([(0, 10)])
        r.where(odd[r.x] % 2 == 1)
        f[x] = 0
        f[hl.i32(keys[r.x]) % 8] += 1
        return f
        """,
    )
    assert [accesses(traced, name) for name in ("odd", "keys", "f")] == [(0, 10), (0, 5), (13, 5)]


def test_a_vector_reduction_is_one_statement(run):
    traced = run(
        (4,),
        """
        a, r = harness.image("a", hl.Float(32), (64, 4)), hl.RDom([(0, 64)])
        f[x] = 0.0
        f[x] += a[r.x, x]
        f.update().atomic().vectorize(r.x, 8)
        return f
        """,
    )
    assert accesses(traced, "f") == (36, 32)
    assert (traced.figures.statements, traced.figures.vector_width) == (36, 8)


def interleaved(run, width, height):
    body = f"""
        f[x, y, c] = harness.image("src", hl.Int(32), ({width}, {height}))[x, y] + c
        f.output_buffer().dim(0).set_stride(3).dim(2).set_stride(1).set_bounds(0, 3)
        return f.reorder(c, x, y).unroll(c).vectorize(x, 8)
    """
    return run((width, height, 3), body)


def test_interleaved_stores_are_one_dense_store_and_share_their_load(run):
    traced = interleaved(run, 16, 2)
    assert accesses(traced, "src") == (0, 32)
    kinds = traced.figures.funcs["f"].vector_accesses
    assert (kinds["dense"], kinds["strided"], traced.figures.statements) == (4, 0, 4)


def test_a_load_is_shared_across_the_blocks_that_a_trace_is_read_in(run):
    traced = interleaved(run, 256, 128)
    assert len([*traced.trace.rows]) > 2 and accesses(traced, "src") == (0, 256 * 128)


def test_an_output_that_halide_enlarges_is_counted_as_it_runs(viz, pipeline_file):
    path = pipeline_file("""
        @harness.pipeline(size=(16, 8), time_size=(500, 3))
        def short():
            f, g = hl.funcs("f g")
            g[x, y] = x * y
            f[x, y] = g[x, y]
            g.compute_root()
            return f.split(y, y, yi, 8)
    """)
    (real,) = (each["real"] for each in viz.runs("stats", path, "--real"))
    with Workers() as workers:
        (variant,) = find_variants(workers, path, Request())
        counted = workers.run(CountJob(variant, Request(), Setup("real"))).result
        by_itself = workers.run(MachineCodeJob(variant, Request(), Setup("real"))).result
    g = real["funcs"]["g"]
    assert by_itself.instructions == real["instructions"]
    assert [each.stores for each in counted.counts.funcs.values()] == [g["stores"], 500 * 8]
    assert g["hot_loop"]["iterations"] * g["hot_loop"]["values"] == 500 * 8


HEAVY = """
    @harness.pipeline(size=(16, 16), time_size=SIZE)
    def heavy():
        f, g = hl.funcs("f g")
        r = hl.RDom([(0, TERMS)])
        g[x, y] = x + y
        f[x, y] = hl.sum(g[x, y + r.x])
        g.compute_at(f.split(x, x, xi, 8).reorder(xi, y, x).vectorize(xi), x).vectorize(x)
        return f
"""


def test_the_whole_real_size_is_counted_and_a_part_says_that_it_is_one(viz, pipeline_file):
    path = pipeline_file(HEAVY.replace("SIZE", "(64, 40_000)").replace("TERMS", "8"))
    (real,) = (each["real"] for each in viz.runs("stats", path, "--real"))
    g = real["funcs"]["g"]
    assert (g["stores"], g["points"], g["loads"]) == (64 * 40_007, 64 * 40_007, 8 * 64 * 40_000)
    assert (g["storage"], real["peak_heap_bytes"]) == ([8, 40_007], 4 * 8 * 40_007)
    assert real["size"] == [64, 20_000] and real["cache_misses"]
    assert real["part_stands_for_whole"] is False


def test_a_run_that_cannot_end_in_time_is_not_started(viz, pipeline_file):
    path = pipeline_file(HEAVY.replace("SIZE", "(4096, 4096)").replace("TERMS", "100_000_000"))
    (real,) = (each["real"] for each in viz.runs("stats", path))
    assert real["too_slow"] and real["size"] is None
    assert real["cache_misses"] is None and real["instructions"] is None
    assert real["funcs"]["g"]["loads"] == 4096 * 4096 * 100_000_000 and real["diagnoses"]
