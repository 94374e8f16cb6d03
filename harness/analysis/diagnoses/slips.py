"""Work that the user did not mean to ask for."""

from __future__ import annotations

from collections.abc import Iterator

from harness.analysis.diagnoses.evidence import Cause, Evidence
from harness.analysis.figures import Diagnosis
from harness.schedule.model import Level
from harness.trace.model import Trace, TracedFunc
from harness.wording import count, duration, plural


def discarded(func: TracedFunc, evidence: Evidence) -> Iterator[Cause]:
    hosts = evidence.hosts(func.halide_name)
    if func.kept is None or len(hosts) != 1 or not func.stores:
        return
    computed = func.stage_stores[0] // len(func.types)
    reads = sum(
        call.func == func.halide_name
        for caller in evidence.callers(func)
        for stage in caller.stages
        for call in stage.calls
    )
    wasted = 1 - func.kept * reads / max(computed, 1)
    loops = [loop for loop in hosts[0].stages[-1].loops if loop.kind != "vectorized"]
    loops = [loop for loop in loops if not evidence.names.is_made_up(loop.var)]
    if wasted > 0.5 and loops and evidence.share(func) > 0.1:
        text = (
            f"{func.name} is computed at {plural(computed, 'point')}, and a select keeps only "
            f"{count(func.kept * reads)}. At each use, Halide could skip the rest."
        )
        fix = evidence.placed(func, compute=Level(hosts[0].halide_name, loops[0].name))
        yield Cause(func, "discarded", text, fix, wasted * evidence.share(func))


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
