"""What a baseline guards: the code for each target, the real size, and results on other inputs."""

import json

import numpy as np
import pytest

import harness
from harness.gate.causes import facts_of
from harness.spec.samples import noise

SMOOTH = """
    @harness.pipeline(size=(16, 8), time_size=(128, 32))
    def smooth(width, height):
        src = harness.image("src", hl.UInt(16), (width + 1, height + 1))
        rows, out = hl.Func("rows"), hl.Func("out")
        rows[x, y] = hl.u32(src[x, y]) + src[x + 1, y]
        out[x, y] = hl.u16((rows[x, y] + rows[x, y + 1]) / 4)
        rows.store_root().compute_at(out, y)
        out.split(x, xo, xi, 2).unroll(xi)
        return out
"""


@pytest.fixture
def edited(pipeline_file):
    """Accepts a source. Returns a function that edits it, and checks it leniently."""

    def accept(source, **options):
        assert harness.accept(pipeline_file(source), **options)

        def check(*edits, **options):
            text = source
            for old, new in zip(edits[::2], edits[1::2], strict=True):
                assert old in text
                text = text.replace(old, new)
            return harness.check(pipeline_file(text), **{"allow_improvements": True} | options)

        return check

    return accept


def test_a_change_is_told_in_the_schedules_terms(edited):
    check = edited(SMOOTH)
    for old, new, sentence in [
        (".unroll(xi)", "", "out is no longer unrolled over xi by 2."),
        (".store_root().compute_at(out, y)", ".compute_root()", "rows is no longer folded"),
        (".store_root()", ".store_root().fold_storage(y, 64)", "rows is now folded over y by 64"),
        (".unroll(xi)", ".unroll(xi).parallel(xo)", "out is now parallel over xo."),
    ]:
        verdicts = check(old, new)
        assert (verdicts.exit_code, sentence in str(verdicts)) == (1, True), str(verdicts)


def test_a_var_that_is_split_again_no_longer_has_its_first_width(edited):
    verdicts = edited(SMOOTH)("2).unroll(xi)", "8).vectorize(xi, 4).unroll(xi)")
    assert "out is now unrolled over xi (it was over xi by 2)." in str(verdicts)


def test_an_overflow_shows_on_noise_alone(edited):
    (result,) = edited(SMOOTH)(
        "hl.u32(src[x, y]) + src[x + 1, y]", "hl.u32(src[x, y] + src[x + 1, y])"
    ).findings
    assert result.lines == [
        "The algorithm changed.",
        "  - rows(x, y) = uint32(src(x, y)) + uint32(src(x + 1, y))",
        "  + rows(x, y) = uint32(src(x, y) + src(x + 1, y))",
        "  out has another result on noise. An overflow can cause that.",
        "  The output differs for noise in its integer inputs.",
    ]
    assert result.status == "changed"


HIDING = """
    @harness.pipeline(size=(8, 4), time_size=(32, 4))
    def hiding(width, height):
        a, b = (harness.image(name, hl.Float(32), (width, height)) for name in "ab")
        gain, mode = hl.Param(hl.Float(32), "gain", 1.0), hl.Param(hl.Int(32), "mode", 0)
        fast, lut = hl.Param(hl.Bool(), "fast", False), hl.Buffer(np.float32([1, 2, 7]), "lut")
        last, out = (a.width() + 1) / 2 - 1, hl.Func("out")
        mixed = (a[hl.min(x / 2, last), y] - b[x, y]) * gain + lut[x % 2]
        rounded = hl.strict_float(mixed + 1024) - 1024 + b[x, y] * hl.f32(1e-30)
        out[x, y] = hl.select(fast & (mode == 40), 1 - rounded, rounded)
        out.vectorize(x, hl.get_host_target().natural_vector_size(hl.Float(32)))
        out.specialize(fast & (mode == 40))
        return out
"""


def test_what_the_usual_inputs_hide_is_a_change(edited):
    check = edited(HIDING)
    for old, new, evidence in [
        ("* gain", "/ gain", "The output differs for gain = 0.5 and gain = 1.75."),
        ("1 - rounded", "2 - rounded", "The output differs for fast = 1 with mode = 40."),
        ("(a.width() + 1) / 2", "a.width() / 2", "The output differs for the sample at 9×4."),
        ("1e-30", "2e-30", "* 2e-30f"),
        ("2, 7]", "2, 8]", "+ lut, with other values"),
        ('in "ab"', 'in "ba"', "out has another result."),
        ("hl.get_host_target().natural_vector_size(hl.Float(32))", "4", "by 8), for AVX2."),
    ]:
        verdicts = check(old, new, margin=10)
        assert (verdicts.exit_code, evidence in str(verdicts)) == (1, True), str(verdicts)


def test_a_deleted_special_case_is_no_improvement(edited):
    special = 'hl.select(hl.Param(hl.Int(32), "mode", 0) == 7, x * 3, 0) + rows[x, y] + '
    source = SMOOTH.replace("rows[x, y] + ", special)
    verdicts = edited(source)("== 7, x * 3", "== 0, x * 0", margin=10)
    assert verdicts.exit_code == 1 and "mode = 7" in str(verdicts), str(verdicts)


def test_a_lost_strict_float_is_a_change(edited):
    source = SMOOTH.replace("hl.u16((", "hl.strict_float(hl.f32((").replace(
        "/ 4)", "/ 4) + 1e9 - 1e9)"
    )
    verdicts = edited(source)("hl.strict_float(", "(", margin=10)
    assert not verdicts and "The output differs for the sample" in str(verdicts), str(verdicts)


def test_arithmetic_is_judged_by_its_instructions(edited):
    quarter = "(rows[x, y] + rows[x, y + 1]) / 4"
    costly = "hl.floor(hl.f64(rows[x, y] + rows[x, y + 1]) / 4)"
    (worse,) = edited(SMOOTH)(quarter, costly, margin=0.05).findings
    assert (worse.status, worse.changes[0].figure) == ("changed", "instructions")
    assert worse.sentences[-1].startswith("No output differed on any")
    assert edited(SMOOTH.replace(quarter, costly))(costly, quarter).findings[0].status == "allowed"


def test_no_margin_passes_an_algorithm_that_changes_for_a_target_that_is_not_run(edited):
    for_arm = "/ (5 if hl.get_host_target().arch == hl.TargetArch.ARM else 4))"
    (result,) = edited(SMOOTH)("/ 4)", for_arm, margin=10).findings
    assert (result.status, result.causes[0].kind) == ("changed", "algorithm"), str(result)
    assert "differs among the targets" in result.sentences[-1]


def test_an_edit_that_no_directive_shows_is_not_put_down_to_the_tools(edited, tmp_path):
    check = edited(SMOOTH.replace("store_root().compute_at(out, y)", "compute_root()"))
    path, dump = tmp_path / "baselines/smooth/default.json", str(tmp_path / "rows.tmp")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": "0.0"}))
    (result,) = check("return", f"rows.debug_to_file({dump!r}); return", margin=10).findings
    assert (result.status, result.causes[0].kind) == ("changed", "schedule"), str(result)
    assert "no directive or definition shows its cause" in result.remark


def test_a_sum_of_many_terms_is_guarded(edited):
    many = "sum(rows[x, y + n % 2] * (n + 2) for n in range(400))"
    check = edited(SMOOTH.replace("rows[x, y] + rows[x, y + 1]", many))
    assert [each.status for each in check().findings] == ["same"]


def test_the_same_code_is_run_only_if_asked(edited, tmp_path):
    check, path = edited(SMOOTH), tmp_path / "baselines/smooth/default.json"
    kept = json.loads(path.read_text())
    kept["figures"]["stores"] += 1
    path.write_text(json.dumps(kept | {"version": "0.0"}))
    assert check()
    (result,) = check(full=True, allow_improvements=False).findings
    assert (result.status, result.lines[0]) == ("changed", "Only the tools changed.")
    assert result.sentences[0].endswith("(it was 0.0).")


def test_a_branch_that_neither_size_takes_is_guarded(edited):
    branch = "out.specialize(out.output_buffer().width() > 999).vectorize(x, 8)"
    source = SMOOTH.replace("out.split(x, xo, xi, 2).unroll(xi)", branch)
    check = edited(source.replace("store_root().compute_at(out, y)", "compute_root()"))
    (result,) = check(branch, "").findings
    assert result.status == "changed"
    assert result.sentences == ["out is no longer specialized for out.dim(0).extent() > 999."]
    assert "extent() > 999) is now vectorized" in str(check("x, 8)", "x, 2)"))


def test_what_only_the_real_size_shows(edited):
    check = edited(SMOOTH)
    verdicts = check(
        "store_root().compute_at(out, y)", "store_root().compute_at(out, y if width < 99 else xo)"
    )
    assert not verdicts and all(
        each.at.startswith("128×32") for each in verdicts.findings[0].changes
    )
    assert "rows is now computed at out.xo (it was at out.y)." in str(verdicts)


def test_dense_vectors_are_an_improvement_and_strided_ones_are_not(edited):
    check = edited("""
        @harness.pipeline(size=(8, 8), time_size=(16, 16))
        def twice(width, height):
            f = hl.Func("f")
            f[x, y] = harness.image("src", hl.Int(32), (width, height))[x, y] * 2
            return f
    """)
    assert check("return f", "return f.vectorize(x, 4)").findings[0].status == "allowed"
    assert check("return f", "return f.vectorize(y, 4)").findings[0].status == "changed"


def test_harmless_edits_pass(edited):
    first, second = (
        f'{name} = hl.Func(); {name}[x, y] = hl.sum(harness.image("{name}_in", hl.Int(32), '
        f"(width + 3, height))[x + hl.RDom([(0, {taps})]).x, y]); {name}.compute_root()"
        for name, taps in (("near", 2), ("far", 3))
    )
    check = edited(f"""
        @harness.pipeline(size=(8, 8), time_size=(16, 16))
        def mine(width, height):
            inner = hl.Var("inner")
            {first}
            {second}
            out = hl.Func()
            out[x, y] = near[x, y] - far[x, y]
            return out.split(x, x, inner, 4).vectorize(inner, 2)
    """)
    unused = f"spare = hl.Func(); spare[x] = hl.sum(hl.RDom([(0, 2)]).x + x); hl.Var(); {first}"
    verdicts = check(first, "@@", second, unused, "@@", second, '"inner"', '"a_lane"')
    assert [each.status for each in verdicts.findings] == ["same"], str(verdicts)


def test_a_renaming_passes_and_hides_nothing(edited):
    check = edited(SMOOTH.replace("rows", "by"))
    renames = "by", "rows", 'Func("out")', 'Func("total_of")', '"src"', '"photo"'
    (result,) = check(*renames, full=True, allow_improvements=False).findings
    assert (result.status, result.changes) == ("allowed", [])
    assert result.sentences == [
        "out is now called total_of.",
        "src is now called photo.",
        "by is now called rows.",
    ]
    (result,) = check(*renames, ".unroll(xi)", ".unroll(xi).parallel(xo)").findings
    assert (result.status, result.sentences[3:]) == (
        "changed",
        ["total_of is now parallel over xo."],
    )
    assert "no figure shows" in result.remark


def test_a_new_inlined_func_passes(edited):
    moved = "wide = hl.Func(); wide[x, y] = hl.u32(src[x, y]); rows[x, y] = wide[x, y]"
    verdicts = edited(SMOOTH)("rows[x, y] = hl.u32(src[x, y])", moved, allow_improvements=False)
    assert [each.status for each in verdicts.findings] == ["same"], str(verdicts)


def test_a_changed_input_is_run_and_named(edited):
    source = SMOOTH.replace("/ 4)", '/ 4) + hl.Param(hl.UInt(16), "bias", 0)')
    (result,) = edited(source)('"bias", 0', '"bias", 1').findings
    assert result.lines == ["The sizes or the inputs changed.", "  out has another result."]


def test_a_named_target_is_guarded(edited, pipeline_file):
    branch = "if hl.get_jit_target_from_environment().has_feature(hl.TargetFeature.AVX2): "
    source = SMOOTH.replace(
        "out.split", f"{branch}out.prefetch(image=src, at=y, offset=2, **{{'from': y}}).split"
    )
    assert "ahead in y, at y with GuardWithIf), for AVX2." in str(edited(source)("set=2", "set=3"))
    check = edited(source, target="x86-64-linux-avx2")
    assert "out is no longer unrolled" in str(check(".unroll(xi)", ""))
    assert "out is now prefetching src 3 ahead" in str(check("offset=2", "offset=3"))
    added = harness.accept(pipeline_file(f"{source}\n    @smooth.schedule\n    def new(): pass"))
    assert added.findings[0].new.given_target == "x86-64-linux-avx2"
    with pytest.raises(harness.BadInput, match="Spell it out"):
        check(target="host")


def test_a_baseline_keeps_its_input_and_its_sweep(viz, pipeline_file, tmp_path):
    pipeline_file(SMOOTH.replace("height):", "height, *, step=2):").replace("xi, 2)", "xi, step)"))
    np.save(tmp_path / "src.npy", np.full((9, 17), 1000, np.uint16))
    viz("accept", "mine.py", "--input", "src=src.npy", "--sweep", "step=2,4")
    kept = json.loads((tmp_path / "baselines/smooth/default-step-4.json").read_text())
    assert (kept["given_inputs"], kept["outputs"]["out"]["mean"]) == ({"src": "../src.npy"}, 1000)
    assert "2 baselines: 2 same." in viz("check").out
    np.save(tmp_path / "src.npy", np.full((9, 17), 999, np.uint16))
    assert "mean 999" in viz("check", "-s", "default,step=2", status=1).out


def test_each_schedule_keeps_the_sweep_that_it_was_accepted_with(viz, pipeline_file):
    pipeline_file("""
        @harness.pipeline(size=(4,), time_size=(8,))
        def mine():
            f = hl.Func("f")
            f[x] = x
            return f

        @mine.schedule
        def unrolled(f, n=2): f.unroll(x, n)

        @mine.schedule
        def vectors(f, n=2): f.vectorize(x, n)
    """)
    viz("accept", "mine.py", "-s", "vectors")
    viz("accept", "mine.py", "-s", "unrolled", "--sweep", "n=2")
    viz("accept", "mine.py", "-s", "unrolled", "--sweep", "n=4")
    assert "3 baselines: 3 same." in viz("check").out
    assert "1 same, 1 written, 2 removed" in viz("accept", "--sweep", "n=4").out


def test_what_cannot_be_guarded_is_said(pipeline_file):
    path = pipeline_file("""
        @harness.pipeline(size=(8,))
        def mine():
            f, src = hl.Func("f"), harness.image("src", hl.Int(32), (8,))
            f[x] = hl.require(hl.abs(src[x]) < 256, src[x])
            return f
    """)
    (result,) = harness.accept(path).findings
    assert "guarded at 8 only" in result.remark and "fails on an input of noise" in result.remark
    assert harness.check(path)


@pytest.mark.parametrize(
    ("condition", "trouble", "message"),
    [
        ("width > 99", "__import__('time').sleep(99)", "At the real size: Timed out"),
        ("width > 99", "__import__('os').abort()", "At the real size: The pipeline"),
        ("width > 99", "raise ValueError('too wide')", "At the real size: ValueError"),
        ("np.max(src.get()) > 255", "__import__('os').abort()", "fails on an input of noise"),
    ],
)
def test_a_failure_never_drops_a_guard(pipeline_file, condition, trouble, message):
    (accepted,) = harness.accept(pipeline_file(SMOOTH)).findings
    kept = accepted.path.read_bytes()
    path = pipeline_file(SMOOTH.replace("return", f"if {condition}: {trouble}\n        return"))
    limits = harness.Limits(timeout=3 if "sleep" in trouble else None)
    checked = harness.check(path, limits=limits, full="noise" in message)
    assert (checked.exit_code, "accept" in str(checked)) == (3, False), str(checked)
    assert message in str(checked)
    if "abort" in trouble:
        assert (harness.accept(path).exit_code, accepted.path.read_bytes()) == (3, kept)


@pytest.mark.parametrize("kind", [np.uint8, np.int16, np.uint64, np.float16, np.float32])
def test_noise_spans_its_type(kind):
    values = noise(1, (64, 64), np.dtype(kind))
    limits = np.finfo(kind) if values.dtype.kind == "f" else np.iinfo(kind)
    least = float(limits.max) ** 0.7 if values.dtype.kind == "f" else 0.99 * limits.max
    assert values.dtype == kind and np.isfinite(values).all()
    assert values.max() > least and values.min() < (-least if limits.min else 0.01 * limits.max)


def test_the_rest_of_the_scheduling_language_is_described(pipeline_file):
    path = pipeline_file("""
        @harness.pipeline(size=(8, 8), time_size=(16, 16))
        def mine():
            n, f, g, out = hl.Param(hl.Int(32), "n", 4), hl.Func("f (odd)"), *hl.funcs("g out")
            f[x, y], g[x, y] = x + y, x * n
            out[x, y] = f[x, y] + g[x, y]
            return out

        @mine.schedule
        def fused(f, g, out, n):
            f.compute_root().split(y, yo, yi, 2).align_storage(x, 8)
            g.compute_root().split(y, yo, yi, 2).compute_with(f, yo).store_in(hl.MemoryType.Stack)
            out.specialize((n > 2) & (n < 9)).vectorize(y, 4)
            out.specialize_fail("no")

        @mine.schedule
        def ring(f, g, out):
            out.tile(x, y, xo, yo, xi, yi, 4, 4).never_partition([xo])
            f.compute_at(out, xo).hoist_storage(out, yo).ring_buffer(2).async_()
            g.compute_root().memoize()
    """)
    accepted = harness.accept(path)
    assert accepted, str(accepted)
    fused, ring = (each.new for each in accepted.findings)
    outline = fused.first_code.outline
    fused, ring = (facts_of(each.description, {}) for each in (fused, ring))
    assert fused["g"].items() >= {
        ("kept", "in Stack"),
        ("computed with another", "at f (odd).yo Auto"),
    }
    assert fused["f (odd)"]["padded"] == "in x to a multiple of 8"
    assert fused["out"]["specialized"] == "for (n > 2) && (n < 9), for failure otherwise"
    assert {"for f (odd).yo", "store out, 4 lanes, strided"} <= {*map(str.strip, outline)}
    assert ring["f (odd)"].keys() >= {"hoisted", "ring-buffered", "asynchronous"}
    assert (ring["out"]["partitioned"], ring["g"]["memoized"]) == (
        "never in xo",
        "",
    )
