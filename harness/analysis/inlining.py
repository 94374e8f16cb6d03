"""What inlined Funcs cost. They emit no events, so this counts from the definitions."""

from __future__ import annotations

from harness.trace.model import Trace, TracedFunc


def count_calls(trace: Trace, stores: list[tuple[int, int]]) -> dict[str, int | None]:
    """For each inlined Func, how many of its values were computed.

    `stores` holds each Func's pure and update stores.
    """
    inlined = {func.halide_name: func.name for func in trace.funcs if func.inlined}
    calls: dict[str, int | None] = dict.fromkeys(inlined.values(), 0)
    for caller, (pure, updates) in zip(trace.funcs, stores, strict=True):
        stages = _evaluations(caller)
        for callee in inlined.keys() & {name for stage in stages for name in stage}:
            first, *later = (stage.get(callee, 0) for stage in stages)
            so_far, per_update = calls[inlined[callee]], later[0] if later else 0
            # The trace does not say which update made a store, so they must all call alike.
            if so_far is None or first is None or per_update is None or len(set(later)) > 1:
                calls[inlined[callee]] = None
            else:
                made = first * pure + per_update * updates
                calls[inlined[callee]] = so_far + made // max(len(caller.types), 1)
    return calls


def calls_per_store(trace: Trace) -> list[tuple[int, int]]:
    """For each Func: the inlined computations behind a pure store, and behind an update."""
    computing = {func.halide_name for func in trace.funcs if func.inlined and computes(func)}
    found = []
    for func in trace.funcs:
        stages = [
            min(sum(max(stage[name] or 0, 0) for name in computing & stage.keys()), 1 << 20)
            for stage in _evaluations(func)
        ]
        found.append((stages[0], stages[-1]))
    return found


def computes(func: TracedFunc) -> bool:
    """Whether a Func does more than pass a value on, as a wrapper or `repeat_edge` does."""
    return not (func.note and func.note.only_loads)


def may_repeat(func: TracedFunc) -> bool:
    return func.note is not None and func.note.may_repeat and computes(func)


def most_loads(trace: Trace) -> list[int]:
    """For each Func with a `where` that loads: the loads of one iteration. Otherwise 0."""
    return [min(max(func.note.most_loads, 0), 1 << 20) if func.note else 0 for func in trace.funcs]


def _evaluations(func: TracedFunc) -> list[dict[str, int | None]]:
    return (func.note.evaluations if func.note else []) or [{}]
