"""A pipeline's Buffers and constants reach every copy of it as they are."""

import itertools
import json
import sys
import textwrap

import halide as hl
import numpy as np
import pytest
from conftest import PRELUDE
from numpy.testing import assert_array_equal

import harness
from harness.subject.subject import Subject

VALUES = np.arange(2 * 3 * 4 * 5, dtype=np.int16)


def layouts():
    for dimensions in (1, 2, 3, 4):
        whole = VALUES.reshape(-1, *(3, 4, 5)[4 - dimensions :])
        for order in itertools.permutations(range(dimensions)):
            yield whole.transpose(order)
        yield from (np.flip(whole, axis) for axis in (None, *range(dimensions)))
        yield whole[..., 1::2]
    yield np.lib.stride_tricks.as_strided(VALUES, (3, 4), (0, 2))


def test_every_layout_of_a_plain_buffer_is_loaded_with_its_values():
    arrays, at, picked = [*layouts()], hl.Var(), hl.Func()
    buffers = [hl.Buffer(array) for array in arrays]
    values = []
    for buffer, array in zip(buffers, arrays, strict=True):
        buffer.set_min([-1] * array.ndim)
        extents = array.shape[::-1]
        steps = np.cumprod([1, *extents]).tolist()
        values.append(buffer[[at / s % e - 1 for s, e in zip(steps, extents, strict=False)]])
    picked[at] = tuple(values)
    subject = Subject.of(hl.Pipeline(picked))
    results = subject.load(subject.pipeline).realize([VALUES.size])
    for result, array in zip(results, arrays, strict=True):
        assert_array_equal(np.asarray(result)[: array.size], array.ravel())


@pytest.mark.parametrize("schedule", ["f.vectorize(x, 2)", "f.gpu_tile(x, xo, xi, 2)"])
def test_a_negative_zero_keeps_its_sign(run, schedule):
    body = f"""
        g[x] = hl.select(x < 1, hl.f32(1e-9), hl.f32(-0.0))
        h[x] = hl.f64(0.0)
        h[3] = hl.f64(-0.0)
        f[x] = hl.reinterpret(hl.Int(32), g[x]) < 0, hl.reinterpret(hl.Int(64), h[x]) < 0
        g.clone_in(f).compute_root()
        return {schedule}
    """
    result = run((4,), body)
    assert [each.tolist() for each in result.outputs.values()] == [[0, 1, 1, 1], [0, 0, 0, 1]]


def test_a_func_that_is_given_keeps_its_zeros_and_layouts():
    x, f, scalar = hl.Var("x"), hl.Func("f"), hl.Param(hl.Float(32), "scalar", -0.0)
    flipped = hl.Buffer(np.array([1, 2], np.float32)[::-1])
    f[x] = hl.select(x == 0, scalar, x == 1, hl.f32(-0.0), flipped[x % 2])
    (output,) = harness.run(f, size=(4,)).outputs.values()
    assert output.tobytes() == np.array([-0.0, -0.0, 2, 1], np.float32).tobytes()


def test_a_recorded_script_keeps_its_mins_and_layouts(viz, tmp_path):
    script = """
        photo = np.arange(4 * 4 * 3, dtype=np.int32).reshape(4, 4, 3).transpose(2, 0, 1)
        half = hl.Func("half")
        half[x, y, c] = hl.Buffer(photo, name="photo")[x, y, c] / 2
        half.gpu_tile(x, y, xi, yi, 2, 2)
        assert (np.asarray(half.realize([4, 4, 3], hl.Target("host-opencl"))) == photo // 2).all()

        def shifted(mins):
            buffer = hl.Buffer(np.ones((2, 3), np.int32))
            buffer.set_min(mins)
            return buffer

        ramp = hl.Func("ramp")
        ramp[x, y] = x + y
        ramp.realize(shifted([100, 50]))

        indices = np.array([[0, 0], [2, 0]], np.int32)
        src, picked = hl.ImageParam(hl.Int(32), 2, "src"), hl.Func("picked")
        index = hl.clamp(hl.Buffer(indices.T, name="indices")[hl.Expr(1), 0], 0, 2)
        picked[x, y] = src[7 + index, y + 10]
        call = picked.compile_to_callable([src])
        indices[1] = 1
        picked.vectorize(x, 3)
        given, out = shifted([7, 5]), shifted([1, -5])
        given[9, 5] = 99
        call(given, out)
        assert out[1, -5] == 99
    """
    (tmp_path / "script.py").write_text(PRELUDE + textwrap.dedent(script))
    result = viz("record", "--json", "--format", "png", "--", sys.executable, "script.py")
    _, ramp, picked = json.loads(result.out)["runs"]
    assert ramp["funcs"]["ramp"]["bounds"] == [[100, 102], [50, 51]]
    assert picked["funcs"]["src"]["bounds"] == [[9, 9], [5, 6]]
    assert (picked["complete"], picked["vector_width"]) == (True, 1)
