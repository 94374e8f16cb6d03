"""Which variants give the same output: on noise, through rounding, and in groups."""

import json
import re

import numpy as np
import pytest

import harness
from harness.comparison.referee import Referee
from harness.runs.requests import build_request
from harness.runs.variants import find_variants
from harness.spec.request import Setup
from harness.workers.pool import Workers

TWO_VERSIONS = """
    @harness.pipeline
    def mine(width, *, new=False):
        a = harness.image("a", {type}, (width + 2,))
        index = harness.image("index", hl.UInt(16), (width,))
        f, g, out = hl.funcs("f g out")
        r, outer, inner = hl.RDom([(0, width)], "r"), hl.RVar("outer"), hl.RVar("inner")
        {body}
        return out

    @mine.schedule(new=[False, True])
    def version(): pass
"""
U16, I32, F32 = "hl.UInt(16)", "hl.Int(32)", "hl.Float(32)"
MEAN = "hl.u16((hl.cast(hl.UInt(16 if new else 32), a[x]) + a[x + 1] + a[x + 2]) / 3)"
LANES = "new and f.update().split(r.x, outer, inner, 8).rfactor(inner, y).compute_root()"
SPREAD = f"""f[x] = 0.0; f[x] += a[r.x] + 100; {LANES}
        out[x] = f[x] / width - 100"""


@pytest.fixture
def judge(pipeline_file):
    """The input on which the new version differs, if there is one, and the referee's remarks."""

    def judge(type, body, **options):
        path = pipeline_file(TWO_VERSIONS.format(type=type, body=body))
        request = build_request(**options)
        with Workers() as workers:
            old, new = find_variants(workers, path, request)
            referee = Referee(workers, request, Setup())
            referee.examine([old, new], (256,))
            assert not referee.errors
            found = referee.difference([old], new)
            return found and found[1].filling.kind, " ".join(referee.remarks)

    return judge


@pytest.mark.parametrize(
    ("type", "body", "shown_by"),
    [
        (U16, f"out[x] = {MEAN}", "integers"),
        (
            I32,
            "out[x] = hl.i32(((a[x] if new else hl.i64(a[x])) + a[x + 1]) / 2)",
            "integers",
        ),
        (U16, f"out[x] = {MEAN}; out.trace_stores().prefetch(a, x, x)", "integers"),
        (F32, "out[x] = hl.u8(a[x] if new else hl.max(a[x], 0))", "floats"),
        (F32, "out[x] = hl.round(a[x] * 255) if new else a[x] * 255", "unit floats"),
        (F32, "out[x] = hl.f32(hl.cast(hl.Float(16), a[x])) if new else a[x]", "sample"),
        # An index that noise makes illegal hides no overflow in the other input.
        (U16, f"out[x] = hl.require(index[x] < 256, {MEAN})", "integers"),
        (F32, f"{SPREAD} - (a[0] / width if new else 0)", "sample"),
    ],
)
def test_a_fault_is_found(judge, type, body, shown_by):
    assert judge(type, body)[0] == shown_by


@pytest.mark.parametrize(
    ("type", "body", "remark"),
    [
        (F32, SPREAD, "differ by rounding"),
        (F32, f"f[x] = 0.0; f[x] += a[r.x]; {LANES}; out[x] = hl.sin(f[x])", "differ by rounding"),
        (I32, "f[x] = a[x] * 4; out[x] = f[x] / 4; new and f.compute_root()", "an overflow"),
        # Out of range, this cast wraps alone and saturates in four lanes, from SSE2 to AVX-512.
        (F32, "out[x] = hl.i16(a[x] * 255); new and out.vectorize(x, 4)", "when computed"),
        (
            U16,
            "f[x] = a[x] + 1; out[x] = f[hl.unsafe_promise_clamped(hl.i32(index[x]), 0, 255)]; "
            "new and f.compute_root()",
            "noise is refused",
        ),
        (
            U16,
            "f[x] = hl.memoize_tag(a[x], 1); out[x] = f[x]; new and f.compute_root().memoize()",
            "",
        ),
    ],
)
def test_what_is_no_fault_passes(judge, type, body, remark):
    differs_on, remarks = judge(type, body)
    assert differs_on is None and remark in remarks


def test_what_the_user_gives_holds(judge):
    assert judge(F32, SPREAD, tolerance=1e-7)[0] == "sample"
    picture = np.arange(258, dtype=np.uint16)
    assert judge(U16, f"out[x] = {MEAN}", inputs={"a": picture})[0] is None


def test_noise_at_the_real_size_shows_an_overflow_that_needs_many_terms(pipeline_file):
    path = pipeline_file("""
        @harness.pipeline(size=(8,), time_size=(1 << 18,), output_size=(1,))
        def mine(length, *, bits=64):
            a, r = harness.image("a", hl.UInt(16), (length,)), hl.RDom([(0, length)])
            out = hl.Func("out")
            out[x] = hl.u64(hl.sum(hl.cast(hl.UInt(bits), a[r.x])))
            return out

        @mine.schedule(bits=[64, 32])
        def total(): pass
    """)
    mismatch = harness.compare(path).runs[1].mismatch
    assert (mismatch.size, mismatch.first_func) == ([1 << 18], "out")
    assert "on noise in its integer inputs" in str(mismatch)


def test_outputs_that_are_all_nan_are_no_agreement(viz, pipeline_file):
    body = "out[x] = hl.sqrt(-1 - hl.abs(a[x]) - new)"
    path = pipeline_file(TWO_VERSIONS.format(type=F32, body=body))
    printed = viz("compare", path, "--time-size=16", "--no-time", "--format=html", status=1).out
    assert "out is all NaN or infinite on every input" in " ".join(printed.split())
    assert "same" not in printed and "Every schedule" not in printed


def test_the_largest_group_is_the_reference(pipeline_file):
    path = pipeline_file("""
        @harness.pipeline(size=(4,), time_size=(4,))
        def mine(*, n=0):
            out = hl.Func("out")
            out[x] = x + n // 2
            return out

        @mine.schedule(n=[1, 2, 3])
        def s(): pass
    """)
    comparison = harness.compare(path)
    runs = comparison.as_json()["runs"]
    assert [(run["matches"], run["agrees_with"]) for run in runs] == [
        (False, []),
        (True, ["s,n=3"]),
        (True, ["s,n=2"]),
    ]
    assert comparison.runs[0] not in comparison.fastest
    assert "s,n=1 gave another result than the 2 that agree: out(0) is 0" in comparison.verdict
    assert "| s,n=2 | same | s,n=3 |" in comparison.markdown()
    even = harness.compare(path, ["s,n=1", "s,n=2"], timed=False)
    assert even.verdict.startswith("s,n=2 differs from s,n=1: out(0) is 1, not 0.")


def test_a_schedule_with_estimates_of_its_own_gets_the_same_inputs(pipeline_file):
    path = pipeline_file("""
        @harness.pipeline(size=(16, 16))
        def copy():
            src, f, g = hl.ImageParam(hl.UInt(8), 2, "src"), hl.Func("f"), hl.Func("g")
            f[x, y] = src[x, y]
            g[x, y] = x + y
            return f, g

        @copy.schedule
        def plain():
            pass

        @copy.schedule
        def estimated(f, g, src):
            g.set_estimates([(0, 50), (0, 50)])
            f.set_estimates([(0, 100), (0, 100)])
            src.set_estimates([(0, 200), (0, 200)])
    """)
    assert harness.compare(path, timed=False).matches


SIZED = """
    @harness.pipeline(size=(8,), time_size=(64,))
    def mine(width, *, fault=-1):
        a, out = harness.image("a", hl.Int(32), (width,)), hl.Func("out")
        last = {last}
        out[x] = a[last - x] + hl.select(x == fault, 1, 0)
        return out

    @mine.schedule(fault=[-1, 63])
    def s(): pass

    @mine.reference
    def reversed(a):
        return a[::-1]
"""


@pytest.mark.parametrize(
    ("last", "workers"),
    [("a.width() - 1", 1), ("width - 1", 3), ("hl.Param(hl.Int(32), 'last', width - 1)", 3)],
)
def test_sizes_share_a_compile_only_where_they_share_code_and_scalars(
    viz, pipeline_file, last, workers
):
    path = pipeline_file(SIZED.format(last=last))
    result = viz("compare", path, "--json", "--format=png", "-v", status=1)
    right, wrong, reference = json.loads(result.out)["runs"]
    assert right["matches"] and reference["matches"] and wrong["mismatch"]["size"] == [64]
    assert len(re.findall("Started: CheckJob.* s,fault=63", result.err)) == workers


def test_a_crash_is_laid_to_the_size_at_which_it_struck(pipeline_file):
    path = pipeline_file("""
        @harness.pipeline(size=(8,), time_size=(64,))
        def mine(width):
            a, out = harness.image("a", hl.Int(32), (width,)), hl.Func("out")
            if width == 11:
                __import__("os").abort()
            out[x] = a[x]
            return out
    """)
    (run,) = harness.compare(path).runs
    assert str(run.error).startswith("At 11: ") and run.sizes == [[8]]
    assert not (run.timing or run.real)


def test_a_shared_compile_never_changes_a_verdict(pipeline_file):
    def compared(*bodies, top=""):
        source = f"""
            {top}
            @harness.pipeline(size=(8,), time_size=(64,))
            def mine(width):
                a, b = (hl.ImageParam(hl.UInt(8), 1, name) for name in "ab")
                table, out = harness.image("table", hl.UInt(16), (256,)).get(), hl.Func("out")
                out[x] = {{}}
                return out
        """
        paths = [pipeline_file(source.format(e), f"v{at}.py") for at, e in enumerate(bodies)]
        return harness.compare(paths)

    assert compared("table[a[x]]", "table[a[hl.min(x, width - 1)]]").matches
    promised = compared("table[a[x]]", "table[hl.unsafe_promise_clamped(a[x], 0, 255)]")
    assert promised.matches and not promised.remarks
    swapped = compared("a[x] - b[x]", "a[x] - b[x] if width < 32 else b[x] - a[x]")
    assert swapped.runs[1].mismatch.size == [64]
    once = "import multiprocessing; multiprocessing.set_start_method('spawn')"
    tail = compared("a[x]", "hl.select(x < a.width() // 4 * 4, a[x], 0)", top=once)
    assert tail.runs[1].mismatch.size == [11]
