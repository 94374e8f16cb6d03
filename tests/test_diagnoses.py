"""Each cause is found, its suggestion helps and keeps the output, and a near miss is let be."""

import copy
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from advice import followed, rescheduled

import harness
from harness.analysis.diagnoses import rank_by_time, rules_for
from harness.analysis.figures import Figures

COLUMN = "f[x, y] = x * 7 + y \n h[x, y] = f[x, y - 1] + f[x, y] + f[x, y + 1]"
DIAGONAL = "f[x, y] = x * y \n h[x, y] = f[x, y] + f[x + 1, y + 1]"
COPY = "src = harness.image('src', hl.Float(32), SIZE) \n h[x, y] = src[x, y] * 2"
SUMS = "r = hl.RDom([(0, 5)]) \n f[x, y] = 0 \n f[x, y] += x * r.x + y"
GUARD = "hl.TailStrategy.GuardWithIf"


class Case(NamedTuple):
    cause: str
    size: tuple
    algorithm: str
    fault: str
    near_miss: str
    figure: object
    """What must go down."""
    func: str = "f"


def recomputed(figures):
    return figures.recomputed


CASES = [
    Case("overlap", (16, 16), f"{COLUMN} \n f.compute_at(h, y)", "", "f.store_root()", recomputed),
    Case(
        "overlap",
        (16, 32),
        f"{COLUMN} \n f.compute_at(h, x)",
        "h.tile(x, y, xi, yi, 8, 2)",
        "h.tile(x, y, xi, yi, 8, 16)",
        recomputed,
    ),
    Case(
        "overlap",
        (16, 8, 3),
        "f[x, y] = x * y \n h[x, y, c] = f[x, y] + f[x + 1, y] + c \n f.compute_at(h, y)",
        "",
        "h.reorder(c, x, y)",
        recomputed,
    ),
    Case(
        "inlined",
        (16, 32),
        "g[x, y] = x + y \n"
        + COLUMN.replace("x * 7 + y", "(g[x, y] * 7 + x) * (g[x, y] - y * y) % 11")
        + "\n h.split(y, yo, yi, 16) \n g.store_at(h, yo).compute_at(h, yi)",
        "",
        "f.store_at(h, yo).compute_at(h, yi)",
        recomputed,
    ),
    Case(
        "tail",
        (16, 32),
        f"{DIAGONAL} \n f.compute_root()",
        "f.vectorize(x, 16)",
        "f.vectorize(x, 2)",
        recomputed,
    ),
    Case(
        "no_slide",
        (16, 16),
        f"{COLUMN} \n f.store_root().compute_at(h, yo)",
        "h.fuse(x, y, yo)",
        "h.rename(y, yo)",
        recomputed,
    ),
    Case(
        "wide_vector",
        (16, 16),
        f"{COLUMN} \n f.compute_at(h, y)",
        "f.vectorize(y, 8)",
        "f.vectorize(y, 3)",
        recomputed,
    ),
    Case(
        "unscheduled_update",
        (16, 16),
        f"{SUMS} \n h[x, y] = f[0, y] + x",
        "",
        "f.compute_at(h, y)",
        lambda figures: figures.updates,
    ),
    Case(
        "inlined",
        (16, 16),
        "f[x, y] = hl.sin(x * y) \n h[x, y] = f[x, y] + f[x + 1, y] + f[x, y + 1]",
        "",
        "f.compute_root()",
        recomputed,
    ),
    Case(
        "no_fold",
        (512, 1),
        "f[x, y] = x * x \n h[x, y] = f[x, y] + f[x + 1, y] \n f.store_root().compute_at(h, xo)",
        f"h.split(x, xo, xi, 16, {GUARD})",
        "h.split(x, xo, xi, 16, hl.TailStrategy.RoundUp)",
        lambda figures: figures.peak_bytes,
    ),
    Case("scalar", (128, 64), COPY, "", "h.vectorize(x, 4)", lambda f: f.statements, "h"),
    Case(
        "strided",
        (32, 32),
        COPY,
        "h.vectorize(y, 8)",
        "h.vectorize(x, 8)",
        lambda figures: figures.vector_accesses["strided"],
        "h",
    ),
    Case(
        "serial",
        (1024, 256),
        f"{COPY} \n h.vectorize(x, 8)",
        "",
        "h.parallel(y)",
        lambda figures: figures.serial_share,
        "h",
    ),
    Case(
        "few_tasks",
        (1024, 256),
        f"{COPY} \n h.vectorize(x, 8)",
        "h.split(y, y, yi, 128).parallel(y)",
        "h.split(y, y, yi, 32).parallel(y)",
        lambda figures: -figures.parallel_tasks,
        "h",
    ),
    Case(
        "tiny_tasks",
        (512, 16),
        f"{COPY} \n h.vectorize(x, 8)",
        "h.parallel(x)",
        "h.parallel(y)",
        lambda figures: figures.parallel_tasks,
        "h",
    ),
    Case(
        "allocation_in_loop",
        (8, 128),
        "f[x, y] = x * y \n h[x, y] = f[x, y] + f[x + 1, y] \n f.compute_at(h, y)",
        "",
        "h.bound(x, 0, 8)",
        lambda figures: figures.allocations,
    ),
    Case(
        "discarded",
        (16, 16),
        f"{SUMS} \n h[x, y] = hl.select(x % 16 == EDGE, f[x, y], x)\n f.compute_root()",
        "",
        "EDGE = x",
        lambda figures: figures.stores,
    ),
]


def body(case, *schedule):
    opening = f"SIZE, EDGE = {case.size}, 3 \n" + "\n".join(s for s in schedule if "EDGE" in s)
    return "\n".join([opening, case.algorithm, *schedule, "return h"])


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.cause)
def test_a_cause_is_found_and_its_suggestion_helps(run, case, tmp_path):
    before = run(case.size, body(case, case.fault))
    (found,) = (each for each in before.figures.diagnoses if each.cause == case.cause)
    assert found.func == case.func
    line = (tmp_path / "mine.py").read_text().splitlines()[int(found.line.split(":")[1]) - 1]
    assert line.strip().startswith((found.replaces or [case.func])[0][0])
    for own in before.figures.funcs.values():
        assert own.role == "input" or sum(own.recomputed_by.values()) == own.recomputed

    after = run(case.size, followed(body(case, case.fault), found))
    np.testing.assert_array_equal(after.outputs["h"], before.outputs["h"])
    assert case.figure(after.figures) < case.figure(before.figures)

    near_miss = run(case.size, body(case, case.near_miss)).figures
    assert case.cause not in [each.cause for each in near_miss.diagnoses]


@pytest.mark.parametrize(("kernels", "page"), [(None, "diagnoses.md"), ([], "gpu.md")])
def test_each_cause_has_a_row_in_the_manual(kernels, page):
    text = (Path(__file__).parents[1] / "docs" / page).read_text()
    causes = rules_for(Figures("", None, None, True, [], kernels=kernels))
    assert [cause for cause in causes if f"| `{cause}` |" not in text] == []


def test_a_notebook_shows_a_table_and_what_to_try(run):
    figures = run(
        (16, 16), f"f = hl.Func('f<i>') \n {COLUMN} \n f.compute_at(h, y) \n return h"
    ).figures
    page = figures._repr_html_()
    assert re.search(r">f&lt;i&gt;</th>\s*<td[^>]*>768</td>", page) and "<i>" not in page
    assert "Try: f.store_root()" in page


def test_a_suggested_task_is_more_than_one_vector(run):
    (serial,) = run((1 << 18,), "h[x] = x \n h.vectorize(x, 8) \n return h").figures.diagnoses
    assert serial.suggestion == f"h.parallel(x, 1024, {GUARD})"


@pytest.mark.parametrize(("side", "causes"), [(64, ["inlined"]), (1024, [])])
def test_a_cheap_func_is_not_worth_a_trip_to_main_memory(run, side, causes):
    body = (
        f"{COLUMN.replace('* 7', '* x * 7 + y * y')} \n h.vectorize(x, 8).parallel(y) \n return h"
    )
    assert [each.cause for each in run((side, side), body).figures.diagnoses] == causes


def test_a_func_keeps_its_vectors_when_it_is_stored(run):
    body = f"{COLUMN.replace('* 7', '* x * 7 + y * y')} \n return h.vectorize(x, 8)"
    first = run((64, 32), body).figures.diagnoses[0]
    assert first.suggestion == "f.compute_root().vectorize(x, 8)"


def test_a_func_in_a_list_is_named_as_the_code_reaches_it(run):
    body = COLUMN.replace("f[", "levels[0][")
    run = run((16, 16), f"levels = [hl.Func()] \n {body} \n levels[0].compute_at(h, y) \n return h")
    assert [each.suggestion for each in run.figures.diagnoses] == ["levels[0].store_root()"]


@pytest.mark.parametrize(
    ("staged", "advice"),
    [
        ("src.in_()", ["src.in_().vectorize(hl._0, 8)", "src.in_().store_root()"]),
        ("f.in_(h)", ["f.in_(h).vectorize(x, 8)", "f.in_(h).store_root()"]),
        ("f.clone_in(h)", ["f.clone_in(h).vectorize(x, 8)", "f.clone_in(h).store_root()"]),
    ],
)
def test_a_wrapper_is_named_as_the_code_reaches_it(run, staged, advice):
    body = f"""
        src = harness.image("src", hl.Int(32), (128, 66))
        f[x, y] = src[x, y]
        h[x, y] = f[x, y] + f[x, y + 1] + f[x, y + 2]
        {staged}.compute_at(h, y)
        h.vectorize(x, 8)
    """
    found = run((128, 64), f"{body} return h").figures.diagnoses
    assert [each.suggestion for each in found] == advice
    assert found[0].line or "clone" in staged  # The Func that was cloned is no longer there.
    assert run((128, 64), "\n".join([body, *advice, "return h"])).figures.diagnoses == []


def test_an_rvar_is_named_as_the_code_reaches_it(run):
    body = """
        taps = hl.RDom([(0, 3)])
        g[x] = x
        f[x] = hl.sin(g[x])
        h[x] = 0.0
        h[x] += f[x] * f[x + 1] * f[x + 2] * taps.x
        h.update().reorder(x, taps.x)
        g.compute_at(h, taps.x)
        return h
    """
    assert run((32,), body).figures.diagnoses[0].suggestion == "f.compute_at(h, taps.x)"


def test_a_loop_that_halide_named_is_not_suggested(run):
    body = "h[x, y] = x + y \n return h.vectorize(x, 8).parallel(y, 128)"
    (few_tasks,) = run((1024, 256), body).figures.diagnoses
    assert (few_tasks.suggestions, few_tasks.replaces) == (
        ["h.parallel(y, 32)"],
        ["h.parallel(y, 128)"],
    )


def test_weights_at_constant_coordinates_cost_nothing(run):
    body = f"{COPY} * f[0] + src[x, y] * f[1] \n return h"
    figures = run((16, 16), f"SIZE = 16, 16 \n f[x] = hl.exp(-x * x / 2.0) \n {body}").figures
    assert figures.diagnoses == [] and "its repeats cost nothing" in figures.findings[0]


def test_a_scan_down_the_columns_is_told_to_use_vectors(run):
    body = "r = hl.RDom([(1, 63)]) \n h[x, y] = x \n h[x, r.x] += h[x, r.x - 1]"
    (scalar,) = run((128, 64), f"{body} \n return h.vectorize(x, 8)").figures.diagnoses
    assert scalar.suggestion == f"h.update(0).vectorize(x, 8, {GUARD})"


def test_a_scatter_is_not_told_to_use_vectors(run):
    body = """
        src = harness.image("src", hl.UInt(8), (64, 128))
        r = hl.RDom([(0, 128)])
        h[x, y] = 0
        h[x, hl.i32(src[x, r.x]) % 4] += 1
        return h
    """
    assert run((64, 4), body).figures.diagnoses == []


def test_measured_times_rank_the_causes(run):
    body = """
        f[x, y] = x * y + x + y
        g[x, y] = f[x, y] * 2
        h[x, y] = g[x, y] + 1
        f.compute_root()
        return h
    """
    figures = run((64, 64), body).figures
    for slow, fast in ("fh", "hf"):
        timed = copy.deepcopy(figures)
        timed.funcs[slow].time_share, timed.funcs[fast].time_share = 0.9, 0.1
        rank_by_time(timed)
        assert [each.func for each in timed.diagnoses] == [slow, fast]
        assert timed.diagnoses[0].share == pytest.approx(0.9 * 7 / 8)


def test_a_tail_and_an_overlap_are_counted_apart(run):
    schedule = "h.split(y, y, yi, 8) \n f.compute_at(h, y).vectorize(x, 16) \n return h"
    own = run((16, 16), f"{DIAGONAL} \n {schedule}").figures.funcs["f"]
    # Each of 18 rows goes over 15 of its 17 points again, and two strips share one row.
    assert own.recomputed_by == {"tail": 18 * 15, "overlap": 17}


@pytest.mark.parametrize(("called", "causes"), [("f", ["not_in_pipeline"]), ("g", [])])
def test_a_scheduled_func_that_no_output_calls(run, called, causes):
    text = f"f[x] = x \n g[x] = f[x] + 1 \n h[x] = {called}[x] \n g.compute_root() \n return h"
    diagnoses = run((4,), text).figures.diagnoses
    assert [(each.cause, each.func) for each in diagnoses] == [(each, "g") for each in causes]


def test_an_access_out_of_bounds_names_its_call_and_the_select(run):
    text = """
        src = harness.image("src", hl.Int(32), (8, 8))
        f[x, y] = hl.select(x > 0, src[x - 1, y], 0) + src[x, y]
        h[x, y] = f[x, y] * 2
        return h
    """
    with pytest.raises(harness.PipelineFailed) as failure:
        run((8, 8), text)
    assert "h reads f[x, y], which reads src[x - 1, y]." in str(failure.value)
    assert "f[x, y] = hl.select" in str(failure.value)
    assert "A select guards nothing" in str(failure.value)
    with pytest.raises(harness.PipelineFailed, match=r"h reads src\[x, y \+ 2\]") as failure:
        run((8, 8), f"{text.splitlines()[1]} \n h[x, y] = src[x, y + 2] + src[x, y] \n return h")
    assert "select" not in str(failure.value)
    picked = "h[x, y] = src[hl.select(x > 7, 7, x + 1), y]"
    with pytest.raises(harness.PipelineFailed, match=r"select picks that index.* Use clamp"):
        run((8, 8), f"{text.splitlines()[1]} \n {picked} \n return h")


@pytest.mark.parametrize("fault", ["first.compute_at(g, xi)", "first.vectorize(x)"])
def test_an_illegal_schedule_is_blamed_on_its_line(run, fault):
    text = f"""
        first = hl.Func("stage one")
        first[x, y] = x
        g[x, y] = first[x, y]
        h[x, y] = g[x, y]
        g.compute_root()
        first.compute_root()
        {fault}
        first.bound(y, 0, 4)
        h.parallel(y)
        return h
    """
    with pytest.raises(harness.PipelineFailed) as failure:
        run((4, 4), text)
    assert str(failure.value).endswith(fault)


def test_a_generator_that_demands_an_autoscheduler_is_pointed_to_one(pipeline_file):
    path = pipeline_file("""
        @hl.generator(name="lazy")
        class Lazy:
            out = hl.OutputBuffer(hl.Int(32), 1)

            def generate(g):
                g.out[x] = x
                assert g.using_autoscheduler()
    """)
    with pytest.raises(harness.PipelineFailed, match="-s auto:Mullapudi2016"):
        harness.run(path)
    assert harness.run(path, "auto:Mullapudi2016").figures.stores == 32


def test_an_error_has_the_users_names_after_a_rebuild(pipeline_file):
    source = """
        @harness.pipeline
        def mine(width, height):
            f, g = hl.Func("f"), hl.Func("g")
            f[x, y] = x
            g[x, y] = f[x, y]
            f.compute_at(g, xi)
            return g.split(y, yo, yi, 32)
    """
    with pytest.raises(harness.PipelineFailed, match=r'^Func "f" is computed at') as failure:
        harness.run(pipeline_file(source))
    assert "$" not in str(failure.value)


def test_tails_along_two_dimensions_are_both_named_and_mended(run):
    body = "h[x, y] = x * y \n h.tile(x, y, xi, yi, 4, 4) \n return h"
    (found,) = run((10, 6), body).figures.diagnoses
    assert "its 6 points along y and 4 does not divide its 10 points along x" in found.text
    assert run((10, 6), followed(body, found)).figures.recomputed == 0


@pytest.mark.parametrize(
    "schedule",
    [
        "f.compute_at(h, y).hoist_storage_root().ring_buffer(2).async_()",
        "h.gpu_tile(x, y, xo, yo, xi, yi, 4, 2) \n f.compute_at(h, xo).gpu_threads(x, y)",
    ],
    ids=["ring", "shared"],
)
def test_advice_on_a_hoisted_or_a_shared_producer_is_legal(run, schedule):
    body = f"""
        f[x, y] = hl.BoundaryConditions.repeat_edge(harness.image("src", hl.Int(32), (12, 8)))[x, y]
        h[x, y] = f[x, y] + f[x + 2, y] + f[x, y + 2]
        {schedule}
        return h
    """.strip()
    before = run((10, 6), body)
    assert before.figures.diagnoses[0].suggestions
    after = run((10, 6), rescheduled(body, before, before.figures.diagnoses[0]))
    np.testing.assert_array_equal(after.outputs["h"], before.outputs["h"])
