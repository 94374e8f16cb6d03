"""Each gallery pipeline against numpy or OpenCV, on random data and at sizes no tile divides."""

import re
from pathlib import Path

import cv2
import halide as hl
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import harness
from harness.spec.origin import gallery_names

ROOT = Path(__file__).parents[1]
MANUAL = (ROOT / "docs" / "gallery.md").read_text()
WIDTH, HEIGHT = SIZE = 19, 17


def noise(*shape, dtype=np.uint8, below=256):
    return np.random.default_rng(shape).integers(0, below, shape).astype(dtype)


def result(pipeline, schedule, size=SIZE, params=None, **inputs):
    (output,) = harness.run(
        pipeline, schedule, size=size, params=params, inputs=inputs
    ).outputs.values()
    return output


def test_the_manual_lists_the_whole_gallery():
    assert sorted(re.findall(r"^\| `(\w+)` \|", MANUAL, re.MULTILINE)) == gallery_names()


def test_channels_gives_one_result_in_both_layouts_at_different_cost():
    picture = noise(HEIGHT, WIDTH, 3)
    red, green, blue = cv2.split(picture)
    expected = np.stack([255 - red, green // 2, cv2.add(blue, 60)])
    misses = {}
    for schedule in ("planar", "interleaved", "vectorized"):
        run = harness.run("channels", schedule, size=SIZE, inputs={"src": picture})
        assert_array_equal(run.outputs["tinted"], expected)
        misses[schedule] = run.figures.cache_misses
    assert misses["interleaved"] == 3 * misses["vectorized"] > 2 * misses["planar"]


@pytest.mark.parametrize(
    ("type", "size", "schedule"),
    [
        ("int8", (3,), "vectorized"),
        ("int64", (9, 2, 5, 2), "parallel"),
        ("float16", (21, 5), "width,lanes=16"),
    ],
)
def test_vector_add(type, size, schedule):
    a = noise(*size[::-1], dtype=type, below=128)
    b = np.flip(a).copy()
    total = result("vector_add", schedule, size, {"type": type}, a=a, b=b)
    assert total.dtype == type
    assert_array_equal(total, a + b)


def test_vector_add_takes_its_size_from_dims():
    total = result("vector_add", "serial", None, {"dims": "3", "type": "float64"})
    assert (total.ndim, total.dtype) == (3, np.float64)


@pytest.mark.parametrize(
    ("first", "second", "schedule"),
    [((5, 6, 7), (1, 6, 1), "auto:Mullapudi2016"), ((5, 1, 7), (6, 1), "parallel")],
)
def test_broadcast_add(first, second, schedule):
    a, b = noise(*first, dtype=np.float32), noise(*second, dtype=np.float32)
    total = result("broadcast_add", schedule, None, {"a": first, "b": second}, a=a, b=b)
    assert_array_equal(total, a + b)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("broadcast_add --param b=1x5x1", "(5, 6, 7) and (1, 5, 1) do not broadcast"),
        ("broadcast_add --param type=complex64", "complex64 is not supported. Use one of int8"),
        ("vector_add --param dims=5", "dims must be 1, 2, 3 or 4, not 5"),
        ("vector_add --param dims=3 --size 8x8", "dims is 3, so the size needs that many"),
    ],
)
def test_a_bad_parameter_is_explained(cli, arguments, message):
    assert message in cli("stats", *arguments.split(), "-s", "serial", status=2).err


@pytest.mark.parametrize(("width", "conflicts"), [(1024, 15 * 64), (1040, 0)])
def test_a_column_of_a_power_of_two_conflicts_until_it_is_padded(run, width, conflicts):
    """The 64 lines of a column fit in the cache, but not in one set of eight."""
    body = f"""
        f[x, y] = harness.image("src", hl.Int(32), ({width}, 64))[y, x]
        return f
    """
    source = run((64, 16), body).figures.funcs["src"]
    assert (source.cache_misses, source.conflict_misses) == (64, conflicts)


@pytest.mark.parametrize(("tile", "pages"), [(1024, 128), (128, 8 * 128)])
def test_narrow_tiles_open_each_page_again(run, tile, pages):
    """Each row is one page. The same lines miss either way."""
    body = f"""
        f[x, y] = harness.image("src", hl.Int(32), (1024, 128))[x, y]
        return f.split(x, x, xi, {tile}).reorder(xi, y, x).vectorize(xi, 16)
    """
    source = run((1024, 128), body).figures.funcs["src"]
    assert (source.second_level_misses, source.page_misses) == (64 * 128, pages)


@pytest.mark.parametrize(("width", "contended"), [(8, 4 * 8), (16, 0)])
def test_tasks_contend_only_for_a_line_that_two_of_them_write(run, width, contended):
    """Each task has a `g` of its own, and a row of `f` is half a line or a whole one."""
    body = """
        g[x, y] = x + y
        f[x, y] = g[x, y]
        g.compute_at(f, y)
        return f.parallel(y)
    """
    funcs = run((width, 8), body).figures.funcs
    assert (funcs["f"].contended_stores, funcs["g"].contended_stores) == (contended, 0)


def test_transpose_misses_less_when_staged():
    src = noise(16, 16, dtype=np.uint32)
    naive, staged = (harness.run("transpose", s, inputs={"src": src}) for s in ("naive", "staged"))
    assert_array_equal(naive.outputs["flipped"], cv2.transpose(src.astype(np.int32)))
    assert_array_equal(staged.outputs["flipped"], src.T)
    assert naive.figures.cache_misses > 3 * staged.figures.cache_misses


def test_matmul():
    a, b = noise(HEIGHT, WIDTH, dtype=np.int32), noise(WIDTH, WIDTH, dtype=np.int32)
    assert_array_equal(result("matmul", "vectorized", a=a, b=b), a @ b)


@pytest.mark.parametrize("schedule", ["rfactor", "atomic"])
def test_histogram(schedule):
    src = noise(HEIGHT, WIDTH)
    run = harness.run("histogram", schedule, size=SIZE, inputs={"src": src})
    assert_array_equal(run.outputs["counts"], np.histogram(src, 8, (0, 256))[0])
    assert run.figures.parallel_tasks == 5
    assert not any(func.inlined for func in run.figures.funcs.values())


def test_summed_area():
    src = noise(HEIGHT, WIDTH)
    assert_array_equal(result("summed_area", "parallel", src=src), cv2.integral(src)[1:, 1:])


def test_argmax_takes_the_first_of_equals():
    src = noise(HEIGHT, WIDTH, dtype=np.float32, below=8)
    outputs = harness.run("argmax", "vectorized", size=SIZE, inputs={"src": src}).outputs
    assert_array_equal(outputs["best.0"], src.argmax(axis=0))
    assert_array_equal(outputs["best.1"], src.max(axis=0))


def test_unsharp_prefetches_and_says_that_the_trace_cannot_show_it():
    picture = noise(HEIGHT, WIDTH, 3)
    gray = (picture @ [77, 150, 29] // 256).astype(np.int16)
    taps = np.float32([1, 2, 1])
    blurred = cv2.sepFilter2D(gray, -1, taps, taps, borderType=cv2.BORDER_REPLICATE) // 16
    expected = (picture.transpose(2, 0, 1) + 2 * (gray - blurred)).clip(0, 255)
    run = harness.run("unsharp", "prefetched", size=SIZE, inputs={"src": picture})
    assert_array_equal(run.outputs["sharp"], expected)
    assert "prefetch(src" in run.trace.code.lowered
    assert any("no prefetch event" in finding for finding in run.figures.findings)


def test_edges():
    src = noise(37 + 4, WIDTH + 4, dtype=np.float32)
    smooth = cv2.blur(src, (3, 3))[1:-1, 1:-1]
    expected = np.hypot(smooth[1:-1, 2:] - smooth[1:-1, :-2], smooth[2:, 1:-1] - smooth[:-2, 1:-1])
    np.testing.assert_allclose(result("edges", "tuned", (WIDTH, 37), src=src), expected, atol=1e-3)


def test_dilate_follows_the_target(monkeypatch):
    src = noise(HEIGHT, WIDTH, dtype=np.float32)
    run = harness.run("dilate", "parallel", size=SIZE, inputs={"src": src})
    assert_array_equal(run.outputs["dilated"], cv2.dilate(src, np.ones((3, 3))))
    host = hl.get_host_target()
    assert run.figures.vector_width == host.natural_vector_size(hl.Float(32))

    monkeypatch.setenv("HL_JIT_TARGET", "-".join(host.to_string().split("-")[:3]))
    assert harness.run("dilate", "native").figures.vector_width == 4
