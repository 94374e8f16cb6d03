"""The picture's size follows the schedule, and the real size is counted within a budget."""

import pytest

import harness
from harness.runs.real_size import RealCounts
from harness.runs.tracing import common_size
from harness.runs.variants import find_variants
from harness.scene.code import lowered_text
from harness.spec.request import Request
from harness.workers.pool import Workers

UNSIZED = """
    @harness.pipeline(time_size=(256, 128))
    def mine(width, height):
        print("built")
        src = harness.image("src", hl.Float(32), (width + 1, height))
        f, g = hl.funcs("f g")
        f[x, y] = src[x, y] * src[0, y]
        g[x, y] = f[x, y] + f[x + 1, y]
        return g

    @mine.schedule
    def plain(): pass

    @mine.schedule
    def tiles(f, g):
        g.tile(x, y, xi, yi, 32, 4).vectorize(xi, 8).unroll(xi).parallel(y)
        f.compute_at(g, x).store_in(hl.MemoryType.Heap)

    @mine.schedule
    def across(g): g.vectorize(y, 16)
"""


def test_the_picture_shows_a_few_of_each_tile(viz, pipeline_file):
    result = viz("stats", pipeline_file(UNSIZED))
    titles = [line for line in result.out.splitlines() if line.startswith("mine /")]
    assert titles == ["mine / plain, 16×16", "mine / tiles, 96×16", "mine / across, 16×48"]
    assert result.err.count("built") == 3


def test_unrolled_channels_stay_three(pipeline_file):
    path = pipeline_file("""
        @harness.pipeline
        def rgb():
            out = hl.Func("out")
            out[x, y, c] = x + y + c
            return out.unroll(c, 3).vectorize(x, 16)
    """)
    assert harness.run(path).figures.size == [48, 16, 3]


def test_a_real_size_below_a_fixed_output_is_said_to_be_enlarged(pipeline_file):
    path = pipeline_file("""
        @harness.pipeline
        def fixed():
            f = hl.Func("f")
            f[x, y] = x + y
            f.output_buffer().dim(0).set_bounds(0, 8192).dim(1).set_bounds(0, 8192)
            return f.vectorize(x, 32)
    """)
    said = "Halide enlarged f from 8192×6000 to 8192×8192"
    comparison = harness.compare(path, time_size=(8192, 6000), timed=False)
    assert comparison.runs[0].real.stores == 8192 * 8192
    assert sum(said in note for note in comparison.notes) == 1


def test_a_schedule_that_needs_a_larger_output_at_the_real_size_is_pointed_out(pipeline_file):
    path = pipeline_file("""
        @harness.pipeline(size=(64,), time_size=(20,))
        def ramp():
            out = hl.Func("out")
            out[x] = x
            return out

        @ramp.schedule
        def plain(out): pass

        @ramp.schedule
        def wide(out): out.vectorize(x, 32)
    """)
    (remark,) = (each for each in harness.compare(path).remarks if "larger Buffers" in each)
    assert remark.startswith("wide: At 20 it needs")


def test_a_comparison_has_one_size(pipeline_file):
    with Workers() as workers:
        variants = find_variants(workers, pipeline_file(UNSIZED), Request())
        assert common_size(workers, variants, Request()).size == (96, 48)


def test_a_named_size_that_does_not_suit_gets_one_that_does(pipeline_file):
    path = pipeline_file(UNSIZED)
    with pytest.raises(harness.PipelineFailed, match="--size 96x4 shows a few"):
        harness.run(path, "tiles", size=(16, 4))
    (remark,) = harness.run(path, "tiles", size=(32, 4)).figures.remarks
    assert "fits in one tile. --size 96x12" in remark
    assert harness.run(path, "tiles", size=(96, 12)).figures.remarks == []


def test_figures_at_the_real_size_are_those_of_a_trace_of_that_size(viz, pipeline_file):
    path = pipeline_file(UNSIZED)
    plain, tiles, across = (run["real"] for run in viz.runs("stats", path, "--real"))
    (kept,) = viz.runs("stats", path, "-s", "tiles", "--size", "256x128")
    # The clock and the machine code are asked only at the real size.
    left_out = dict.fromkeys(
        ["time_share", "time_shared_with", "cost_share", "instructions", "hot_loop"]
    )
    real, traced = (
        {name: own | left_out for name, own in each["funcs"].items()} for each in (tiles, kept)
    )
    assert (tiles["size"], real) == ([256, 128], traced)

    points = 256 * 128
    assert (plain["statements"], tiles["funcs"]["g"]["statements"]) == (points, points // 8)
    assert (plain["unrolled"], tiles["funcs"]["g"]["unrolled"]) == (1, 4)
    assert (tiles["allocations"], tiles["parallel_tasks"]) == (8 * 32, 32)
    assert tiles["work_per_task"] == (tiles["stores"] + tiles["loads"]) / 32
    assert tiles["vector_accesses"]["dense"] == 3 * points // 8
    assert across["vector_accesses"] == {
        "dense": 0,
        "strided": 4 * points // 16,
        "broadcast": 0,
        "gather": 0,
    }
    # Everything fits in the second level, so it misses each line once.
    lines = 257 * 128 * 4 // 64 + points * 4 // 64
    assert plain["cache_levels"][1] == {"bytes": 1 << 20, "misses": lines}


def test_broadcasts_and_gathers(run):
    body = """
        src = harness.image("src", hl.Int(32), (64, 2))
        f[x, y] = src[0, y] + src[x * x, y]
        return f.vectorize(x, 4)
    """
    accesses = run((8, 2), body).figures.funcs["src"].vector_accesses
    assert accesses == {"dense": 0, "strided": 0, "broadcast": 4, "gather": 4}


def test_a_fixed_input_limits_the_size_to_the_estimate(pipeline_file):
    path = pipeline_file("""
        @hl.generator(name="fixed")
        class Fixed:
            src = hl.InputBuffer(hl.Float(32), 2)
            out = hl.OutputBuffer(hl.Float(32), 2)

            def generate(g):
                g.out[x, y] = g.src[x, y] / 2
                g.src.dim(0).set_bounds(0, 40).dim(1).set_bounds(0, 12)
                g.out.set_estimates([(0, 40), (0, 12)])
    """)
    assert harness.run(path).figures.size == [32, 12]


def test_a_fixed_output_that_is_too_heavy_is_bounded_to_less(pipeline_file):
    path = pipeline_file("""
        @harness.pipeline
        def mine():
            f, r = hl.Func("f"), hl.RDom([(0, 512)])
            f[x, y] = 0
            f[x, y] += x * r.x + y
            f.bound(x, 0, 64).bound(y, 0, 1 << 16).update().vectorize(x, 32)
            return f
    """)
    with Workers() as workers:
        (variant,) = find_variants(workers, path, Request())
        setup = common_size(workers, [variant, variant], Request())
    assert (setup.size, setup.shrunk) == ((64, 256), True)


def test_unnamed_funcs_keep_their_names_when_definitions_are_swapped(run):
    def names(*definitions):
        body = "\n".join(
            ["r = hl.RDom([(0, 2)])", *definitions, "h[x] = a - b + kept[x]", "return h"]
        )
        return {name: own.stores for name, own in run((4,), body).figures.funcs.items()}

    first, second = "a = hl.sum(x + r.x)", "b = hl.sum(x + hl.RDom([(0, 5)]).x)"
    third = "kept = hl.Func(); kept[x] = x"
    assert names(first, second, third) == names("hl.Func()", third, second, first)
    assert set(names(first, second, third)) == {"h", "kept", "h_sum", "h_sum_1"}


def test_a_func_with_no_name_and_no_variable_is_called_after_what_it_serves(run):
    body = "def added(value): f = hl.Func(); f[x] = value + 1; return f[x]\n"
    body += "h[x] = added(added(x))\nreturn h"
    assert list(run((4,), body).figures.funcs) == ["for_h_1", "for_h", "h"]


def test_the_lowered_statement_has_the_names_that_are_shown(run):
    body = "kept = hl.Func(); kept[x] = x; h[x] = kept[x]; kept.compute_root(); return h"
    assert "produce kept {" in lowered_text(run((4,), body).trace)


def test_the_funcs_of_a_helper_for_each_level_are_called_after_the_level(run):
    body = "def halved(of): half = hl.Func('half'); half[x] = of[2 * x]; return half[x]\n"
    body += "first = hl.Func('first'); first[x] = x\n"
    body += "f[x] = halved(first); g[x] = halved(f); h[x] = halved(g)\nreturn h"
    names = ["first", "f_half", "f", "g_half", "g", "h_half", "h"]
    assert list(run((4,), body).figures.funcs) == names


def test_a_scan_over_a_fixed_input_shrinks_with_its_output(pipeline_file):
    path = pipeline_file("""
        @harness.pipeline
        def scan():
            src, sums = hl.ImageParam(hl.Int(32), 2, "src"), hl.Func("sums")
            rows = hl.RDom([(1, src.height() - 1)])
            sums[x, y] = src[x, y]
            for _ in range(4):
                sums[x, rows] += sums[x, rows - 1]
            for each in (src, sums.output_buffer()):
                each.dim(0).set_bounds(0, 4000).dim(1).set_bounds(0, 3000).set_stride(4096)
            return sums
    """)
    figures = harness.run(path).figures
    width, height = figures.size
    assert figures.complete and height / 2 <= width <= 2 * height < 6000
    assert figures.funcs["src"].bounds == [(0, width - 1), (0, height - 1)]


def test_tiles_are_cut_where_even_one_is_too_heavy(pipeline_file):
    path = pipeline_file("""
        @harness.pipeline
        def huge():
            f, r = hl.Func("f"), hl.RDom([(0, 40)])
            f[x, y] = 0
            f[x, y] += x * r + y
            out = hl.Func("out")
            out[x, y] = f[x, y]
            out.tile(x, y, xi, yi, 3000, 2000).vectorize(xi, 24)
            f.compute_at(out, x)
            return out
    """)
    figures = harness.run(path).figures
    assert (figures.size, figures.vector_width) == ([64, 64], 24)
    assert "Even one tile of 3000×2000" in figures.remarks[0] and "48×64" in figures.remarks[0]


def test_a_chosen_size_is_rounded_as_the_outputs_bound_rounds_it(viz, pipeline_file):
    path = pipeline_file("""
        @harness.pipeline
        def strips():
            f, strip = hl.Func("f"), hl.Expr(25) / 2 * 2
            f[x, y] = x + y
            f.set_estimates([(0, 50), (0, 100)])
            return f.split(y, yo, yi, strip).bound(y, 0, f.output_buffer().height() / strip * strip)
    """)
    (run,) = viz.runs("stats", path, "--real")
    assert (run["size"], run["real"]["size"]) == ([16, 72], [50, 96])


@pytest.mark.parametrize(
    ("file", "imports"),
    [
        ("neighbour.py", "from neighbour import noise"),
        ("parts/stages.py", "from parts import stages; noise = stages.noise"),
    ],
)
def test_choosing_a_size_leaves_no_mark_on_global_funcs_or_random_numbers(
    pipeline_file, capfd, tmp_path, file, imports
):
    (tmp_path / "parts").mkdir()
    pipeline_file("noise = hl.Func('noise')\nnoise[x, y] = hl.random_float()", file)
    path = pipeline_file(f"""
        {imports}

        print("loaded")
        f = hl.Func("f")

        @harness.pipeline
        def mine():
            f[x, y] = noise[x, y] - hl.random_float()
            return f

        @mine.schedule(along=[hl.Var(), y])
        def strips(f, noise, along):
            f.split(y, along, yi, 16)
            noise.compute_root().parallel(y, 16)
    """)
    chosen = harness.run(path, "strips,along=v0")
    printed = capfd.readouterr().err
    given = harness.run(path, "strips,along=v0", size=(16, 48))
    assert chosen.figures == given.figures and printed == capfd.readouterr().err
    assert chosen.outputs["f"].all() and (chosen.outputs["f"] == given.outputs["f"]).all()


@pytest.mark.parametrize(
    "source",
    ['harness.image("src", hl.UInt(8), (4096, rows))', 'hl.ImageParam(hl.UInt(8), 2, "src")'],
)
def test_a_real_size_of_our_own_choosing_keeps_within_the_limit(viz, pipeline_file, source):
    path = pipeline_file(f"""
        @harness.pipeline
        def mine(rows):
            src, total, r = {source}, hl.Func("total"), hl.RDom([(0, 4096)])
            total[y] = hl.sum(hl.u32(src[r.x, y]))
            return total
    """)
    (run,) = viz.runs("stats", path, "--real", "--max-points", 1 << 22)
    assert run["real"]["full_size"] == [128]


def test_a_smaller_output_gets_whole_vectors_and_keeps_its_channels(pipeline_file):
    path = pipeline_file("""
        @harness.pipeline
        def thumbnail():
            rgba, small = hl.funcs("rgba small")
            rgba[x, y, c] = x + y + c
            small[x, y, c] = 8 * x + c
            rgba.set_estimates([(0, 1024), (0, 1024), (0, 4)])
            small.set_estimates([(0, 128), (0, 128), (0, 3)])
            return rgba, small.vectorize(x, 16)
    """)
    run = harness.run(path)
    channels, height, width = run.outputs["rgba"].shape
    assert run.outputs["small"].shape == (3, height // 8, width // 8) and channels >= 3
    assert run.figures.funcs["small"].stores == run.outputs["small"].size


def test_a_size_is_found_that_the_bounds_of_every_schedule_allow(pipeline_file):
    path = pipeline_file("""
        @harness.pipeline(size=(16, 80), time_size=(16, 90))
        def strips():
            f = hl.Func("f")
            f[x, y] = x + y
            return f

        @strips.schedule
        def sixes(f): f.bound(y, 0, f.output_buffer().height() / 6 * 6)

        @strips.schedule
        def eights(f): f.bound(y, 0, f.output_buffer().height() / 8 * 8)
    """)
    runs = harness.compare(path, size=(16, 24), timed=False).runs
    assert [each.real.full_size for each in runs] == [[16, 72]] * 2


@pytest.mark.parametrize(("taps", "rows", "traces"), [(24, 1024, 2), (48, 256, 3)])
def test_counts_that_were_begun_serve_a_larger_field_that_can_afford_their_part(
    pipeline_file, caplog, taps, rows, traces
):
    """Inlined, a point takes two values for each tap. The budget is 40 million."""
    path = pipeline_file(f"""
        @harness.pipeline(time_size=(1024, 1024))
        def mine():
            src, f, g = hl.ImageParam(hl.Int(32), 1, "src"), *hl.funcs("f g")
            g[x] = src[x] * 3
            h = hl.Func("h")
            h[x] = sum(g[x + tap] for tap in range({taps}))
            f[x, y] = h[x] * y
            return f.vectorize(x, 32)

        @mine.schedule
        def stored(h):
            h.compute_root()

        @mine.schedule
        def inlined():
            pass
    """)
    caplog.set_level("DEBUG", "harness")
    with Workers() as workers:
        variants = find_variants(workers, str(path), Request())
        begun = RealCounts(workers, variants[:1], Request())
        begun.start()
        stored, inlined = RealCounts(workers, variants, Request(), begun=begun).measure()
    assert stored.size == inlined.size == [1024, rows]
    assert inlined.funcs["src"].loads == taps * 1024 * 1024
    assert [caplog.text.count(f"Started: {job}Job") for job in ("Count", "Trace")] == [2, traces]


ROWS = """
    @harness.pipeline(size=(16, 8), time_size=(16, 256))
    def rows(width, height):
        src = harness.image("src", hl.Float(32), (16, height))
        out = hl.Func("out")
        out[x, y] = src[x, y] + src[x // 2, y]
        return out

    @rows.schedule
    def plain():
        pass

    @rows.schedule
    def strips(out):
        out.vectorize(x, 16).parallel(y, 32)
"""


@pytest.mark.parametrize("first", ["src[x, y]", "src[x // 4 * 4, y]"])
def test_a_picture_grows_only_where_its_inputs_follow(viz, pipeline_file, first):
    path = pipeline_file(ROWS.replace("src[x, y]", first))
    table = viz("run", path, "--format", "png").out.splitlines()
    assert [row.split()[3:5] for row in table[1:3]] == [["16×8", "128"], ["16×96", "1,536"]]
    refused = viz("stats", path, "-s", "strips", "--size", "16x8", status=3)
    assert "--size 16x96 shows" in refused.err


@pytest.mark.parametrize(
    ("read", "size"),
    [
        ("src[x // 2, y]", [96, 16]),
        ("src[x, y] + table[x - x // 4 * 4]", [96, 16]),
        ("src[hl.clamp(x, 0, width - 1), y]", [16, 16]),
    ],
)
def test_halides_own_reads_decide_whether_a_picture_grows(pipeline_file, read, size):
    path = pipeline_file(f"""
        @harness.pipeline(size=(16, 16))
        def mine(width, height):
            src, out = harness.image("src", hl.UInt(8), (width, height)), hl.Func("out")
            table = harness.image("table", hl.UInt(8), (4,))
            out[x, y] = {read}
            return out.vectorize(x, 32)
    """)
    assert harness.run(path).figures.size == size


def test_a_comparison_grows_the_picture_whichever_schedule_needs_that(pipeline_file):
    comparison = harness.compare(pipeline_file(ROWS), ["plain", "strips"], timed=False)
    assert comparison.matches
    assert [run.figures.size for run in comparison.runs] == [[16, 96]] * 2
