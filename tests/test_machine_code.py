"""What a schedule's machine code executes, on x86-64 and on Arm, whichever machine this is."""

import json
from functools import partial

import halide as hl
import pytest

from harness.compiler.machine_code import machine_code
from harness.subject.subject import Subject

AVX2, NEON = "x86-64-linux-avx2-fma", "arm-64-android"
x, y, c, xi, yi = hl.vars("x y c xi yi")


def code_of(output, target, extents=(96, 96), strides=None, **scalars):
    """Every Buffer has the same layout."""
    pipeline, target = hl.Pipeline(output), hl.Target(target)
    layout = {"min": [0] * len(extents), "extent": extents, "stride": strides or (1, extents[0])}
    values = {
        f"{name}.{part}.{axis}": partial(int, number)
        for name in (output.name(), *(each.name for each in pipeline.infer_arguments()))
        for part, numbers in layout.items()
        for axis, number in enumerate(numbers)
    }
    values |= {name: partial(type(number), number) for name, number in scalars.items()}
    return machine_code(pipeline, target, Subject.of(pipeline).lowered(target), values, [])


def product_loop(target, lanes, vectors, rows):
    a, b = (hl.ImageParam(hl.Float(32), 2) for _ in "ab")
    k, total, out = hl.RDom([(0, 96)], "k"), hl.Func("total"), hl.Func("out")
    total[x, y] = 0.0
    total[x, y] += a[k, y] * b[x, k]
    out[x, y] = total[x, y]
    out.tile(x, y, xi, yi, lanes * vectors, rows).vectorize(xi, lanes).unroll(xi).unroll(yi)
    total.compute_at(out, x).vectorize(x, lanes).unroll(x).unroll(y)
    total.update().reorder(x, y, k.x).vectorize(x, lanes).unroll(x).unroll(y)
    return code_of(out, target).funcs[total.name()].hot_loop


@pytest.mark.parametrize(("target", "lanes"), [(AVX2, 8), (NEON, 4), ("arm-64-osx", 4)])
def test_a_tile_that_fits_the_registers_has_no_spills_and_a_larger_one_has(target, lanes):
    loop = product_loop(target, lanes, 2, 6)
    assert (loop.multiply_adds, loop.spills, loop.values) == (12, 0, 12 * lanes)
    assert loop.iterations * loop.values == 96**3
    assert loop.instructions == len(loop.assembly.splitlines()) - 1
    assert loop.stores == 0 and 7 <= loop.loads <= 8  # Arm loads two vectors at once.
    larger = product_loop(target, lanes, 6, 8)
    assert larger.spills == larger.assembly.count("Spill") + larger.assembly.count("Reload") > 32


@pytest.mark.parametrize("target", [AVX2, NEON, "x86-64-windows-sse41"])
def test_interleaved_channels_move_by_lanes_until_they_are_unrolled(target):
    def loop(unrolled):
        source, out = hl.ImageParam(hl.UInt(8), 3), hl.Func("out")
        out[x, y, c] = source[x, y, c] + 1
        for each in (source, out.output_buffer()):
            each.dim(0).set_stride(3).dim(2).set_stride(1).set_bounds(0, 3)
        out.reorder(c, x, y).vectorize(x, 16)
        if unrolled:
            out.unroll(c)
        return code_of(out, target, (96, 96, 3), (3, 288, 1)).funcs[out.name()].hot_loop

    assert loop(False).values == 16 <= loop(False).lane_moves
    assert (loop(True).values, loop(True).lane_moves) == (48, 0)


@pytest.mark.parametrize("target", [AVX2, NEON])
def test_tasks_guards_and_odd_names_are_counted_at_a_size_too_large_to_run(target):
    source, r = hl.ImageParam(hl.Float(32), 2), hl.RDom([(0, 30_000)])
    total, out = hl.Func('é "sum"; #2'), hl.Func("out")
    total[x, y] = 0.0
    total[x, y] += source[r, y] * x
    out[x, y] = total[x, y]
    out.split(y, y, yi, 7, hl.TailStrategy.GuardWithIf).parallel(y)
    total.compute_root().async_().update().parallel(y)
    code = code_of(out, target, (30_000, 30_000))
    busiest = code.funcs[total.name()]
    assert busiest.hot_loop.iterations == 30_000**3
    assert busiest.instructions == pytest.approx(busiest.hot_loop.instructions * 30_000**3, 1e-3)
    assert code.funcs[out.name()].hot_loop.iterations == 30_000 * (30_000 // 7 * 7)
    outside_loops = code.instructions - sum(f.instructions for f in code.funcs.values())
    assert outside_loops == pytest.approx(4 * 30_000**2 / 16, 1e-3)  # LLVM clears it by memset.


@pytest.mark.parametrize("target", [AVX2, NEON, "arm-64-osx"])
def test_only_an_atomic_update_has_atomics_and_none_is_tried_again(target):
    def histogram(atomic):
        source, r, bins = hl.ImageParam(hl.UInt(8), 2), hl.RDom([(0, 96), (0, 96)]), hl.Func()
        bins[x, y] = 0
        bins[hl.i32(source[r.x, r.y]) % 64, 0] += 1
        if atomic:
            bins.update().atomic().parallel(r.y)
        return code_of(bins, target)

    plain, atomic = histogram(False), histogram(True)
    assert (plain.in_hot_loops("atomics"), atomic.in_hot_loops("atomics")) == (0, 96 * 96)
    (loop,) = (each.hot_loop for each in atomic.funcs.values())
    assert loop.instructions == sum(not line.endswith(":") for line in loop.assembly.splitlines())


@pytest.mark.parametrize("target", [AVX2, NEON])
def test_bounds_that_come_from_scalars_are_known_though_vector_instructions_make_them(target):
    whole, real = hl.Param(hl.Int(32), "whole"), hl.Param(hl.Float(32), "real")
    terms = [
        (whole / 3, 33),
        (whole >> (whole / 50), 25),
        (whole << (whole / 50), 400),
        (hl.abs(-whole), 100),
        (hl.absd(whole, 105), 5),
        (hl.u8(whole) / 3, 33),
        (hl.min(real, 9), 3),
        (hl.max(hl.f64(real), 9), 9),
        (hl.ceil(real * 3), 11),
        (hl.ceil(hl.f64(real)), 4),
        (hl.floor(real * 5), 17),
        (hl.round(real), 4),
        (hl.ceil(hl.cast(hl.Float(16), real)), 4),
        (hl.trunc(real * 7), 24),
    ]
    r, out = hl.RDom([(0, sum(hl.i32(term) for term, _ in terms))]), hl.Func()
    out[x, y] = 0.0
    out[x, y] = out[x, y] * 0.5 + r
    code = code_of(out, target, whole=100, real=3.5)
    loop = code.funcs[out.name()].hot_loop
    assert loop.iterations == 96 * 96 * sum(value for _, value in terms)
    assert code.instructions > loop.iterations * loop.instructions


def test_a_count_that_the_data_decides_is_unknown_for_that_func_and_the_run():
    source, r = hl.ImageParam(hl.Float(32), 2), hl.RDom([(0, 96), (0, 96)])
    some, out = hl.Func("some"), hl.Func("out")
    r.where(source[r.x, r.y] > 3)
    some[x, y] = 0.0
    some[r.x, r.y] = hl.sin(source[r.x, r.y])
    out[x, y] = some[x, y] + 1
    some.compute_root()
    code = code_of(out, AVX2)
    assert code.instructions is code.funcs[some.name()].instructions is None
    assert code.funcs[some.name()].hot_loop.calls == ["sinf"]
    assert code.funcs[out.name()].instructions > 96 * 96


def test_a_number_of_tasks_that_the_data_decides_is_unknown():
    source, rows, out = hl.ImageParam(hl.Int(32), 2), hl.Func(), hl.Func()
    r = hl.RDom([(0, 96), (0, 96)])
    r.where(r.y < hl.clamp(source[0, 0], 0, 96))
    rows[x, y] = 0
    rows[r.x, r.y] = r.x
    out[x, y] = rows[x, y]
    rows.compute_root().update().parallel(r.y)
    code = code_of(out, AVX2)
    assert code is None or code.instructions is None


def test_sines_leave_the_count_unknown_since_their_angles_decide_it():
    sines, powers = hl.Func(), hl.Func()
    sines[x, y], powers[x, y] = hl.sin(hl.f32(x * y)), hl.exp(hl.f64(x * y))
    assert code_of(sines, AVX2).instructions is None
    assert 50 < code_of(powers, AVX2).instructions / 96**2 < 70


def test_an_extern_stage_and_another_architecture_have_no_figures():
    plain, extern, out = hl.Func("plain"), hl.Func("extern"), hl.Func("out")
    plain[x, y] = x + y
    assert code_of(plain, "arm-32-android") is None
    extern.define_extern("elsewhere", [plain.compute_root()], hl.Int(32), 2)
    out[x, y] = extern[x, y]
    extern.compute_root()
    assert code_of(out, AVX2) is None


def test_the_real_figures_hold_the_code_of_the_schedules_own_target(viz):
    options = "matmul", "-s", "vectorized", "--real", "--time-size", "32x32", "--json"
    (run,) = json.loads(viz("stats", *options, "--target", NEON).out)["runs"]
    real, product = run["real"], run["real"]["funcs"]["product"]
    assert real["target"].startswith(NEON) and "mla" in product["hot_loop"]["assembly"].split()
    assert 0.9 * real["instructions"] < product["instructions"] < real["instructions"]
    assert run["instructions"] is None


def test_an_embedded_buffer_costs_no_more_than_an_input(viz, pipeline_file):
    def instructions(table):
        path = pipeline_file(f"""
            @harness.pipeline(size=(8, 8), time_size=(64, 64))
            def lookup():
                table, f = {table}, hl.Func("f")
                f[x, y] = table[(x * y) % 256] + 1
                return f
        """)
        return viz.runs("stats", path, "--real")[0]["real"]["instructions"]

    embedded = instructions('hl.Buffer(np.arange(256, dtype=np.uint8), "table")')
    passed = instructions('harness.image("table", hl.UInt(8), (256,))')
    assert passed / 2 < embedded <= passed  # Its min is a constant, which may spare an addition.
