"""Work that the user did not mean to ask for."""

from __future__ import annotations

from collections.abc import Iterator

from harness.analysis.diagnoses.evidence import FuncEvidence
from harness.analysis.diagnoses.rule import COSTLY_SHARE, Found, rule, values_computed
from harness.analysis.figures import Diagnosis
from harness.trace.model import Trace
from harness.wording import count, duration, plural


@rule(lowers=values_computed)
def discarded(func: FuncEvidence) -> Iterator[Found]:
    if func.traced.kept is None or len(func.hosts) != 1 or not func.stores:
        return
    computed = func.stages[0].values // len(func.traced.types)
    kept = func.traced.kept * len(func.calls_by(*func.callers))
    wasted = 1 - kept / max(computed, 1)
    loops = [loop for loop in func.hosts[0].stages[-1].loops if loop.kind != "vectorized"]
    loops = [loop for loop in loops if not func.run.names.is_made_up(loop.var.name)]
    if wasted > 0.5 and loops and func.own_share > COSTLY_SHARE:
        text = (
            f"{func.name} is computed at {plural(computed, 'point')}, and a select keeps only "
            f"{count(kept)}. At each use, Halide could skip the rest."
        )
        yield Found(text, wasted * func.own_share, func.placed(compute=loops[0]))


def of_the_run(trace: Trace) -> Iterator[Diagnosis]:
    """These come first, whatever the run's figures: they are about what it does not hold."""
    outputs = [func for func in trace.funcs if func.role == "output" and func.note]
    for stray in trace.note.strays if outputs else ():
        text = f"{stray.name} is scheduled, but no output calls it, so it is never computed."
        text += f" Call it from {outputs[0].name}, or delete its schedule."
        yield Diagnosis(stray.name, "not_in_pipeline", text, "", stray.place(), 1.0)
    if outputs and (times := trace.note.times) and times.compiles > 1:
        text = (
            f"This line compiled the same pipeline {plural(times.compiles, 'time')}, which took "
            f"{duration(times.compile_seconds)}. Running it took {duration(times.run_seconds)}."
        )
        name = trace.names.func(outputs[0].halide_name)
        text += f" Define {name} once, outside the loop, and call {name}.realize() inside it."
        share = times.compile_seconds / (times.compile_seconds + times.run_seconds)
        yield Diagnosis(outputs[0].name, "recompiled", text, "", times.place, share)
