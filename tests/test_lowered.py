"""The tree of the lowered code, and what is counted from it."""

import halide as hl
import pytest

from harness.compiler import tree, version
from harness.compiler.lowered import Lowered
from harness.compiler.parsing import Unreadable
from harness.errors import BadInput
from harness.schedule.model import ScheduledFunc
from harness.subject.counts import count
from harness.subject.subject import Subject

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


def test_another_halide_is_refused(monkeypatch):
    monkeypatch.setattr(version, "KNOWN_MAJOR", 20)
    version.require_known_halide.cache_clear()
    with pytest.raises(BadInput, match=r"only Halide 20, and this Python has Halide 21\.\d"):
        Subject.of(hl.Pipeline(hl.lambda_func(x, x)))
