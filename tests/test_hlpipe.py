"""Files that Halide's serialize_pipeline wrote."""

import halide as hl
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import harness


@pytest.fixture(scope="module")
def data():
    x, y = hl.vars("x y")
    src, gain = hl.ImageParam(hl.Int(32), 2, "stored_src"), hl.Param(hl.Int(32), "stored_gain", 5)
    rows, out = hl.Func("stored_rows"), hl.Func("stored_out")
    rows[x, y] = src[x, y] * gain
    out[x, y] = rows[x, y] + rows[x, y + 1]
    rows.compute_at(out, y)
    out.set_estimates([(0, 64), (0, 48)])
    return hl.serialize_pipeline(hl.Pipeline(out))


def test_it_runs_and_says_what_it_lacks(data, tmp_path):
    (tmp_path / "mine.hlpipe").write_bytes(data)
    src = np.arange(20, dtype=np.int32).reshape(5, 4)
    run = harness.run(
        tmp_path / "mine.hlpipe", size=(4, 4), params={"stored_gain": 3}, inputs={"stored_src": src}
    )
    assert_array_equal(run.outputs["stored_out"], 3 * (src[:-1] + src[1:]))
    assert (run.title, run.figures.recomputed, run.figures.peak_bytes) == ("mine / default", 12, 32)
    assert "does not keep its inputs' strides" in run.figures.remarks[0]
    assert run.trace.names.language == "cpp"


def test_list_gives_its_scalar_inputs(data, viz, tmp_path):
    (tmp_path / "mine.hlpipe").write_bytes(data)
    assert "[stored_gain]" in viz("list", "mine.hlpipe").out


def test_it_is_gated_and_its_estimates_set_the_real_size(data, viz, tmp_path):
    (tmp_path / "mine.hlpipe").write_bytes(data)
    (run,) = viz.runs("stats", "mine.hlpipe", "--real")
    assert run["real"]["size"] == [64, 48]
    assert run["remarks"][0].startswith("It runs with stored_gain=1.")
    viz("accept", "mine.hlpipe")
    viz("check")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "is damaged, or is no Halide pipeline"),
        (lambda data: data[: len(data) // 2], "is damaged"),
        (lambda data: data[:-40], "is damaged"),
        (lambda data: data[:600] + b"\xff" * 800 + data[1400:], "is damaged"),
        (lambda data: data.replace(b"21.0.0", b"19.0.0"), "is from Halide 19.0.0"),
    ],
)
def test_a_bad_file_is_refused(data, viz, tmp_path, damage, message):
    (tmp_path / "bad.hlpipe").write_bytes(damage(data))
    assert message in viz("run", "bad.hlpipe", status=2).err
