"""At the real size, advice goes on where an expert would, and each fix has been tried on a copy."""

from dataclasses import replace

import numpy as np
import pytest
from advice import followed

import harness
from harness.analysis.diagnoses.fixes import _adopted
from harness.jobs.kinds import CountJob
from harness.runs.real_size import RealCounts
from harness.runs.variants import find_variants
from harness.schedule.directives import Directive, Plan
from harness.spec.request import Request, Setup
from harness.workers.pool import Workers

PRODUCT = """
    a, b = (harness.image(name, hl.Int(32), (64, 64)) for name in "ab")
    k = hl.RDom([(0, 64)], "k")
    f[x, y] = 0
    f[x, y] += a[k.x, y] * b[x, k.x]
    h[x, y] = f[x, y]
"""
PICTURE = """
    src = harness.image("src", hl.UInt(8), (1024, 256))
    r = hl.RDom([(0, 1024), (0, 256)], "r")
"""
CASES = {
    "all at the root": (
        "not_fused",
        (768, 512),
        """
        f[x, y] = x * y
        h[x, y] = f[x, y] + 1
        f.compute_root().vectorize(x, 8).parallel(y, 16)
        h.vectorize(x, 8).parallel(y, 16)
        """,
        "f.compute_inline()",
    ),
    "one vector of sums": (
        "one_accumulator",
        (64, 64),
        f"{PRODUCT} h.vectorize(x, 8).parallel(y, 16)",
        "f.update(0).reorder(x, y, k.x)",
    ),
    "too many sums": (
        "spills",
        (64, 64),
        f"""{PRODUCT}
        h.tile(x, y, xi, yi, 64, 8).vectorize(xi, 8).unroll(xi).unroll(yi).parallel(y)
        f.compute_at(h, x).vectorize(x, 8).unroll(x).unroll(y)
        f.update(0).reorder(x, y, k.x).vectorize(x, 8).unroll(x).unroll(y)
        """,
        "h.",
    ),
    "interleaved channels": (
        "lane_by_lane",
        (128, 64, 3),
        """
        src = harness.image("src", hl.UInt(8), (128, 64, 3), interleaved=True)
        h[x, y, c] = src[x, y, c] + 20
        h.output_buffer().dim(0).set_stride(3).dim(2).set_stride(1).set_bounds(0, 3)
        h.reorder(c, x, y).vectorize(x, 32)
        """,
        ".unroll(c, 3)",
    ),
    "a transpose": (
        "lane_by_lane",
        (128, 128),
        """
        src = harness.image("src", hl.UInt(16), (128, 128))
        h[x, y] = src[y, x]
        h.vectorize(x, 8)
        """,
        "src.in_().compute_at(h, ",
    ),
    "a histogram": (
        "serial_reduction",
        (256,),
        f"{PICTURE} h[x] = 0 \n h[hl.i32(src[r.x, r.y])] += 1",
        ".parallel(chunk)",
    ),
    "a total": (
        "serial_reduction",
        (1,),
        f"{PICTURE} f[()] = 0 \n f[()] += hl.i32(src[r.x, r.y]) \n h[x] = f[()]\n f.compute_root()",
        ".vectorize(lane",
    ),
    "the sums of rows": (
        "serial_reduction",
        (64,),
        f"{PICTURE} k = hl.RDom([(0, 1024)]) \n h[y] += hl.i32(src[k.x, y])",
        ".vectorize(lane",
    ),
    "a table behind its callers": (
        "inlined",
        (1024, 64),
        f"""{PICTURE}
        f[x] = hl.u8(hl.pow(hl.f32(x) / 255, hl.f32(0.45)) * 255)
        g[x, y] = f[hl.i32(src[x, y])]
        h[x, y] = g[x, y] / 2
        h.vectorize(x, 32)
        """,
        "f.compute_root()",
    ),
}


@pytest.fixture
def real(pipeline_file):
    """The diagnoses of a body, as the fixture `run` takes one, at a real size. No clock is read."""

    def real(size, body):
        lines = "".join(f"    {line.strip()}\n" for line in body.strip().splitlines())
        header = f"@harness.pipeline(size={size}, time_size={size})\ndef mine():\n"
        path = pipeline_file(f"{header}    f, g, h = hl.funcs('f g h')\n{lines}")
        with Workers() as workers:
            variants = find_variants(workers, str(path), Request())
            (figures,) = RealCounts(workers, variants, Request()).measure(advice=1)
        return figures.diagnoses

    return real


@pytest.mark.parametrize(("cause", "size", "body", "move"), CASES.values(), ids=CASES)
def test_the_first_fix_is_the_experts_move_and_keeps_the_output(real, run, cause, size, body, move):
    body += "\n return h"
    first = real(size, body)[0]
    assert first.cause == cause and move in first.suggestion
    before, after = run(size, body), run(size, followed(body, first))
    np.testing.assert_array_equal(after.outputs["h"], before.outputs["h"])
    assert cause not in [each.cause for each in after.figures.diagnoses]


def test_a_tile_of_sums_that_fits_gets_no_fix(real):
    body = f"""{PRODUCT}
        h.tile(x, y, xi, yi, 16, 4).vectorize(xi, 8).unroll(xi).unroll(yi).parallel(y)
        f.compute_at(h, x).vectorize(x, 8).unroll(x).unroll(y)
        f.update(0).reorder(x, y, k.x).vectorize(x, 8).unroll(x).unroll(y)
        return h
    """
    assert real((64, 64), body) == []


def test_a_loop_that_llvm_vectorizes_is_not_said_to_lack_vectors(real):
    body = """
        f[x, y] = 0.0
        k = hl.RDom([(0, 64)], "k")
        f[x, y] += harness.image("src", hl.Float(32), (64, 64))[x, k.x] * y
        h[x, y] = f[x, y]
        h.split(x, xo, xi, 32).vectorize(xi, 8).unroll(xi)
        f.compute_at(h, xo).unroll(x).update().reorder(x, k.x).unroll(x)
        return h
    """
    assert not {each.cause for each in real((64, 64), body)} & {"scalar", "serial_reduction"}


def test_a_scan_that_no_fix_vectorizes_gets_none(real):
    body = """
        r, s = hl.RDom([(1, 799)], "r"), hl.RDom([(1, 599)], "s")
        f[x, y] = hl.u32(harness.image("src", hl.UInt(8), (800, 600))[x, y])
        f[r.x, y] += f[r.x - 1, y]
        f[x, s.x] += f[x, s.x - 1]
        h[x, y] = f[x, y]
        f.compute_root().vectorize(x, 8).update(0).parallel(y)
        f.update(1).reorder(x, s.x).vectorize(x, 8, hl.TailStrategy.GuardWithIf)
        return h.vectorize(x, 16).parallel(y)
    """
    (scalar,) = (each for each in real((800, 600), body) if each.cause == "scalar")
    assert "f.update(0)" in scalar.text and not scalar.suggestions


def test_stats_has_such_a_fix_at_the_pictures_size_too(viz, pipeline_file):
    body = f"    f, h = hl.funcs('f h'){PRODUCT}    return h.vectorize(x, 8).parallel(y, 16)"
    (run,) = viz.runs("stats", pipeline_file(f"@harness.pipeline(size=(64, 64))\ndef p():\n{body}"))
    assert run["diagnoses"][0]["cause"] == "one_accumulator"
    assert "f.compute_at(h, x)" in run["diagnoses"][0]["suggestion"]


def test_a_fix_for_two_calls_of_one_helper_tells_their_funcs_apart(viz, pipeline_file):
    source = """
        def step(src):
            made = hl.Func("made")
            made[x, y] = src[x, y] + 1
            return made.compute_root().vectorize(x, 8).parallel(y, 16)

        @harness.pipeline(size=(768, 512))
        def mine():
            out = hl.Func("out")
            out[x, y] = step(step(harness.image("src", hl.Int(32), (768, 512))))[x, y]
            out.vectorize(x, 8).parallel(y, 16)
            return out
    """
    (run,) = viz.runs("stats", pipeline_file(source))
    (found,) = run["diagnoses"]
    assert len({each for each in found["suggestions"] if "compute_inline" in each}) == 2
    pasted = source.replace("made.compute_root().vectorize(x, 8).parallel(y, 16)", "made")
    pasted = pasted.replace("out.vectorize(x, 8).parallel(y, 16)", "; ".join(found["suggestions"]))
    (run,) = viz.runs("stats", pipeline_file(pasted))
    assert found["cause"] == "not_fused" and run["stores"] == 768 * 512


def test_a_fix_that_the_gpu_would_refuse_is_not_shown_but_its_cause_is(real, run):
    body = """
        src = harness.image("src", hl.Float(64), (100, 256))
        r = hl.RDom([(0, 100)])
        f[y] += src[r.x, y]
        h[y] = f[y]
        return h.gpu_tile(y, yo, yi, 256)
    """
    (untried,) = run((256,), body).figures.diagnoses
    assert untried.suggestion.startswith("src.in_(f).compute_at(h, yo)")  # It takes 200 KiB.
    (tried,) = real((256,), body)
    assert (tried.cause, tried.suggestions, tried.share) == ("uncoalesced", [], 0)
    assert tried.text.endswith("No change that was tried on a copy helped.")


def test_work_that_is_repeated_a_thousand_times_ranks_above_threads(real):
    body = """
        r = hl.RDom([(0, 1024)])
        f[y] += r.x * y
        g[x, y] += x * r.x + y
        h[x, y] = f[y] + g[x, y]
        return h
    """
    first, *others = real((1024, 1024), body)
    assert (first.cause, first.func) == ("unscheduled_update", "f")
    assert next(each for each in others if each.cause == "serial").share > first.share


def test_channels_are_not_taken_for_a_long_loop_where_rows_were_cut(real):
    found = real((1024, 1 << 15, 3), "h[x, y, c] = hl.u8(x + y + c) \n return h.vectorize(x, 32)")
    assert [each.suggestion for each in found] == ["h.parallel(y, 32)"]


@pytest.mark.parametrize(
    ("value", "size", "remark"),
    [
        ('harness.image("src", hl.Int(32), (width, height))[x, y]', [16, 96], "own 16×16 is"),
        ('hl.Buffer(np.ones((height, width), np.int32), "src")[x, y]', [16, 96], "own 16×16 is"),
        ("x + y", [16, 16], "Halide enlarged h"),
    ],
)
def test_a_split_may_be_larger_than_the_declared_size(pipeline_file, value, size, remark):
    path = pipeline_file(f"""
        @harness.pipeline(size=(16, 16))
        def mine(width, height):
            h = hl.Func("h")
            h[x, y] = {value}
            return h.parallel(y, 32)
    """)
    figures = harness.run(path).figures
    assert figures.size == size and remark in " ".join(figures.remarks)


def test_a_pipeline_that_is_too_slow_to_compile_is_told_what_to_store(viz, pipeline_file):
    source = """
        @harness.pipeline
        def mine():
            levels = [hl.Func(f"level{number}") for number in range(12)]
            levels[0][x, y] = x * y
            for fine, coarse in zip(levels, levels[1:]):
                coarse[x, y] = sum(fine[2 * x + i, 2 * y + j] for i in range(3) for j in range(3))
            return levels[-1]
    """
    message = viz("stats", pipeline_file(source), "--timeout", "3", status=3).err
    assert "still compiling" in message and "levels[2].compute_root()" in message


def test_a_slow_autoscheduler_is_not_blamed_on_inlining(viz, pipeline_file):
    path = pipeline_file("""
        @harness.pipeline(size=(16, 16), time_size=(2048, 2048))
        def deep(width, height):
            f = hl.BoundaryConditions.repeat_edge(harness.image("src", hl.Int(32), (width, height)))
            for level in range(40):
                last, f = f, hl.Func(f"level{level}")
                f[x, y] = last[x - 1, y] ^ last[x, y + 1] + last[x + 1, y - 1]
            return f
    """)
    error = viz("stats", path, "-s", "auto:Adams2019", "--timeout", 4, status=3).err
    assert "Adams2019 had not ended its search" in error and "compute_root" not in error


def test_a_specialization_on_the_output_is_carried_to_a_copy(pipeline_file):
    path = pipeline_file("""
        @harness.pipeline(size=(16, 16), time_size=(64, 8))
        def wide(width, height):
            out = hl.Func("out")
            out[x, y] = x + y
            out.specialize(out.output_buffer().width() > 8).vectorize(x, 8)
            return out
    """)
    with Workers() as workers:
        (variant,) = find_variants(workers, path, Request())
        # It is built twice where its size is left open, and Halide then calls it out$1.
        note = workers.run(CountJob(variant, Request(), Setup("real"))).result.notes[0]
        copy = replace(variant, plan=Plan((*note.directives,), (*note.outline,), amends=True))
        counted = workers.run(CountJob(copy, Request(), Setup("real", (64, 8)))).result
    assert [each.vector_width for each in counted.counts.funcs.values()] == [8]


def test_an_inline_sum_has_its_own_share_and_its_unrolled_host_gets_vectors(viz, pipeline_file):
    path = pipeline_file("""
        @harness.pipeline(size=(128, 64))
        def sums(width, height):
            src, k = harness.image("src", hl.Float(32), (width, height + 40)), hl.RDom([(0, 40)])
            total, out = hl.funcs("total out")
            total[x, y] += src[x, y + k.x]
            out[x, y] = total[x, y]
            return out.unroll(x, 2).parallel(y, 2)
    """)
    (run,) = viz.runs("stats", path)
    shares = [run["funcs"][name]["cost_share"] for name in ("total", "out")]
    assert sum(shares) == pytest.approx(1) and shares[0] > 0.9
    assert "vectorize" in run["diagnoses"][0]["suggestion"]


def test_a_rebuilt_histogram_comes_first_though_its_cost_is_in_what_it_inlines(viz, pipeline_file):
    path = pipeline_file("""
        @harness.pipeline(size=(128, 32))
        def levelled(width, height):
            src, r = harness.image("src", hl.Float(32), (width, height)), hl.RDom([(0, width)])
            level, hist, out = hl.funcs("level hist out")
            level[x, y] = hl.u8(hl.pow(src[x, y], 2.2) * 9 + hl.exp(src[x, y])) % 4
            hist[x] = 0
            hist[level[r.x, 0]] += 1
            out[x, y] = hist[level[x, y]]
            return out
    """)
    (run,) = viz.runs("stats", path)
    assert run["diagnoses"][0]["suggestion"] == "hist.compute_root()"
    assert run["funcs"]["hist"]["cost_share"] > 0.95


def test_a_fix_from_the_tuner_never_inlines_a_whole_pyramid(pipeline_file):
    """The user stores each `down` and the design each `across`, so only one of them may go."""
    path = pipeline_file("""
        @harness.pipeline(size=(32, 32))
        def pyramid():
            level, f = harness.image("src", hl.Float(32), (256, 256)), hl.Func("f")
            for number in range(3):
                across, down = hl.Func(f"across{number}"), hl.Func(f"down{number}")
                across[x, y] = level[2 * x, y] + level[2 * x + 1, y]
                down[x, y] = across[x, 2 * y] + across[x, 2 * y + 1]
                level = down.compute_root()
            f[x, y] = level[x, y]
            return f
    """)
    trace = harness.run(path).trace
    design = [
        Directive(each.halide_name, "compute_root") for each in trace.funcs if "across" in each.name
    ]
    edit = _adopted(design, trace.func("f").halide_name, trace)
    stored = {d.func for d in edit.applied_to(trace.note.directives) if d.verb == "compute_root"}
    assert stored == {each.func for each in design}
