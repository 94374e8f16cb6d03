"""The table of names, and the lines that are tied to each stage, for Python pipelines."""

import halide as hl

import harness
from harness.schedule.calls import SCHEDULING


def test_every_method_that_chains_is_known_to_schedule_or_not():
    chaining = {
        name.rstrip("_")
        for kind in (hl.Func, hl.Stage)
        for name, method in vars(kind).items()
        if name[0] != "_" and method.__doc__.strip().endswith((".Func", ".Stage"))
    }
    assert chaining - set(SCHEDULING) == {
        *("set_estimate", "set_estimates", "add_trace_tag"),
        *("trace_loads", "trace_stores", "trace_realizations"),
    }


def test_the_schedule_is_the_calls_that_halide_got(pipeline_file):
    source = """
        @harness.pipeline(size=(8,))
        def mine():
            k = np.tile(np.arange(2), 3)
            steps = [hl.Func(), hl.Func()]
            steps[0][x] = x + len(k)
            steps[1][x] = steps[0][x] * 2
            for each in steps:
                each.compute_root()
            steps[1].rename(x, y)
            return steps[1]
    """
    trace = harness.run(pipeline_file(source)).trace
    assert [
        (line.text, [trace.names.shown(func) for func, _ in line.stages])
        for line in trace.code.lines
    ] == [
        ("for each in steps:", []),
        ("    each.compute_root()", ["steps_0", "steps_1"]),
        ("steps[1].rename(x, y)", ["steps_1"]),
    ]
    calls = [line.calls for line in trace.func("steps_1").note.lines]
    assert calls == [("define",), ("compute_root",), ("rename",)]


def test_the_code_for_each_name_reaches_it(pipeline_file):
    """The table is checked by running its code where the pipeline function ends."""
    body = """
def doubled(f):
    twice, inner = hl.Func("twice"), hl.Var()
    twice[inner] = f[inner] * 2
    return twice

def make():
    src, taps = hl.ImageParam(hl.Int(32), 1, "in"), hl.RDom([(0, 2)], "k")
    parts = {"first": hl.Func(), "sum": hl.Func("total")}
    parts["first"][x] = doubled(src)[x] + hl.sum(src[x + hl.RDom([(0, 2)]).x])
    parts["sum"][x] += parts["first"][x + taps.x]
    result = hl.Func("out")
    result[x] = parts["sum"][x]
    parts["first"].in_(parts["sum"]).compute_root()
    src.in_().compute_root()
    result.split(x, x, hl.Var("part"), 4).unroll(x, 2)
"""
    path = pipeline_file(f"{body}    return result\nmine = harness.pipeline(size=(8,))(make)")
    trace = harness.run(path).trace
    names = trace.names
    code = {func.name: names.func(func.halide_name, at_top=True) for func in trace.funcs}
    assert code == {
        "in": "src",
        "in_im_global_wrapper": "src.in_()",
        "twice": "hl.Pipeline(result).get_func(2)",
        "sum": "hl.Pipeline(result).get_func(1)",
        "parts_first": "parts['first']",
        "for_total": "parts['first'].in_(parts['sum'])",
        "total": "parts['sum']",
        "out": "result",
    }
    assert names.func("twice") == "twice"
    made_up, _ = (loop.var for loop in trace.func("out").stages[0].loops[1:])
    assert names.is_made_up(made_up) and names.var("k$x") == "taps.x"

    spelled = [(name, names.func(name, at_top=True)) for name in names.funcs]
    spelled += [(name, names.var(name, at_top=True)) for name in names.vars]
    checks = "".join(f"    assert {code}.name() == {name!r}\n" for name, code in spelled)
    ending = "    return result\nmine = harness.pipeline(size=(8,))(make)"
    harness.run(pipeline_file(body + checks + ending, "checked.py"))
