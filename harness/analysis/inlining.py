"""What inlined Funcs cost. They emit no events, so this counts from the definitions."""

from __future__ import annotations

from harness.trace.model import Trace, TracedFunc


def count_calls(trace: Trace, stores: list[tuple[int, int]]) -> dict[str, int | None]:
    """For each inlined Func, the values that its callers' definitions ask of it.

    `stores` holds each Func's pure and update stores.
    """
    inlined = {func.halide_name: func.name for func in trace.funcs if func.inlined}
    calls: dict[str, int | None] = dict.fromkeys(inlined.values(), 0)
    for caller in reversed(trace.funcs):
        pure, updates = (calls[caller.name], 0) if caller.inlined else stores[caller.index]
        for callee in filter(inlined.__contains__, caller.callees):
            first, *later = (stage.get(callee, 0) for stage in caller.stages)
            so_far = calls[inlined[callee]]
            # The trace does not say which update made a store, so they must all call alike.
            if so_far is None or pure is None or len(set(later)) > 1:
                calls[inlined[callee]] = None
            else:
                made = first * pure + sum(later[:1]) * updates
                calls[inlined[callee]] = so_far + made // max(len(caller.types), 1)
    return calls


def calls_per_store(trace: Trace) -> list[tuple[int, int]]:
    """For each Func: the inlined computations behind a pure store, and behind an update."""
    behind_call: dict[str, int] = {}
    found = []
    for func in trace.funcs:
        stages = [
            min(sum(count * behind_call.get(name, 0) for name, count in stage.items()), 1 << 20)
            for stage in func.stages or [{}]
        ]
        found.append((stages[0], stages[-1]))
        if func.inlined:
            behind_call[func.halide_name] = computes(func) + stages[0]
    return found


def computes(func: TracedFunc) -> bool:
    """Whether a Func does more than pass a value on, as a wrapper or `repeat_edge` does."""
    return not (func.note and func.note.only_loads)


def hides_recomputation(trace: Trace) -> list[TracedFunc]:
    """The inlined Funcs that may compute a point more than once: those called from several
    places, from a reduction, from a Func of more dimensions, or from another such Func.
    """
    values: dict[str, int] = {}
    repeated: set[str] = set()
    funcs = {func.halide_name: func for func in trace.funcs}
    for caller in reversed(trace.funcs):
        if caller.inlined and values.get(caller.halide_name, 0) > len(caller.types):
            repeated.add(caller.halide_name)
        for stage, calls in enumerate(caller.stages):
            for name in filter(funcs.__contains__, calls):
                values[name] = values.get(name, 0) + calls[name]
                wider = _dimensions(caller) > _dimensions(funcs[name])
                if funcs[name].inlined and (stage or wider or caller.halide_name in repeated):
                    repeated.add(name)
    return [func for func in trace.funcs if func.halide_name in repeated and computes(func)]


def _dimensions(func: TracedFunc) -> int:
    return len(func.note.args) if func.note else 0
