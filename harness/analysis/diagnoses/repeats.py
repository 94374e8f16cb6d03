"""Why values are computed again, and whether a window slid and folded as the schedule meant."""

from __future__ import annotations

import math
from collections.abc import Iterator

from harness.analysis.cache import SECOND_LEVEL_BYTES
from harness.analysis.diagnoses.evidence import (
    GUARD,
    GUARDING_TAILS,
    Cause,
    Evidence,
    has_level,
    model,
    root_of,
    var_of,
)
from harness.schedule.directives import LEVEL_VERBS, Func, Var
from harness.schedule.editing import Calls
from harness.schedule.model import Level, Loop, Split, Stage
from harness.schedule.names import last_part
from harness.trace.model import TracedFunc
from harness.wording import byte_size, count, percent, plural, shape

_SMALLEST_WASTE = 0.2
"""Of a Func's own values. Good tiles overlap by less."""
_SMALLEST_FUNC = 0.05
_SMALLEST_SAVING = 0.15
"""Operations are a rough measure of time, and a smaller saving may be none."""
_OPERATIONS_PER_BYTE = 0.75
"""What a core could do while a byte goes to main memory and comes back."""


def recomputed_by(func: TracedFunc, recomputed: int) -> dict[str, int]:
    """The parts sum to the whole. Without a schedule, repeats across Produces are all overlap."""
    if func.inlined:
        return {"inlined": recomputed} if recomputed else {}
    parts = {"tail": func.repeats.in_tail, "wide_vector": func.repeats.too_wide}
    slides = bool(func.note and func.note.slides)
    rebuilt = (
        func.note and func.note.stages[0].loops and len(func.stages) > 1 and not has_level(func)
    )
    parts["no_slide"] = func.repeats.in_realization if slides else 0
    parts["unscheduled_update" if rebuilt else "overlap"] = recomputed - sum(parts.values())
    return {cause: part for cause, part in parts.items() if part}


def _waste(func: TracedFunc, evidence: Evidence, cause: str) -> tuple[str, float] | None:
    """The start of a sentence on one cause's cost, and its share of the run, if it matters."""
    part = (evidence.of(func).recomputed_by or {}).get(cause, 0)
    computed = func.stage_stores[0] if func.stage_stores else func.calls
    wasted = part / (computed or 1)
    if wasted < _SMALLEST_WASTE or evidence.share_of_values(func) < _SMALLEST_FUNC:
        return None
    opening = f"{func.name} computes {plural(part, 'value')} again, {percent(wasted)} of its work"
    return opening, wasted * evidence.share_with_guests(func)


def inlined(func: TracedFunc, evidence: Evidence) -> Iterator[Cause]:
    own = evidence.of(func)
    # Where data picks the points, as in a table, only the traced part shows how few they are.
    points = func.cells if own.recomputed is None else (own.calls or 0) - own.recomputed
    if not (func.inlined and own.calls and 0 < points < own.calls):
        return
    each = func.stages[0].operations + evidence.loads_in(func.stages[0])
    calls = (
        c
        for by in evidence.callers(func)
        for s in by.stages
        for c in s.calls
        if c.func == func.halide_name
    )
    is_table = len(model(func).args) == 1 and all(call.index == [None] for call in calls)
    levels = {"compute": Level()} if is_table else evidence.levels_for(func)
    # Stored, each point would take a store, and each use a load.
    storing = points * _cost_of_storing(func, levels["compute"], evidence)
    saved = (own.calls - points) * each - own.calls - storing
    share = evidence.share(func) * saved / (own.calls * max(each, 1))
    if share >= _SMALLEST_SAVING:
        few = plural(own.points, "point") if own.points else f"about {plural(points, 'point')}"
        text = f"{func.name} is inlined, so it is computed at each use: {count(own.calls)} times"
        text += f" for {few}."
        yield Cause(func, "inlined", text, evidence.placed(func, **levels), share)


def _cost_of_storing(func: TracedFunc, level: Level, evidence: Evidence) -> float:
    """In operations for each value. Vectors make arithmetic cheaper, but not main memory."""
    value_bytes = max(each.bytes for each in func.types)
    held = (evidence.of(func).points or 0) * value_bytes
    if level.func or held <= SECOND_LEVEL_BYTES:
        return 1
    lanes = max(evidence.of(host).vector_width or 1 for host in evidence.hosts(func.halide_name))
    return 1 + _OPERATIONS_PER_BYTE * value_bytes * lanes


def unscheduled_update(func: TracedFunc, evidence: Evidence) -> Iterator[Cause]:
    if waste := _waste(func, evidence, "unscheduled_update"):
        # An `hl.sum` has no name to schedule it by, but the inlined Func that it is part of has.
        callers = evidence.callers(func)
        nameless = not evidence.is_named(func) and len(callers) == 1 and callers[0].inlined
        owner = callers[0] if nameless else func
        text = f"{waste[0]}: it has updates and no compute level, so each use builds it afresh."
        fix = evidence.placed(owner, **evidence.levels_for(owner))
        yield Cause(func, "unscheduled_update", text, fix, waste[1])


def resplit(
    func: TracedFunc, split: Split, factor: int, evidence: Evidence, how: str | None = None
) -> Calls:
    return evidence.draft(func).resplit(last_part(split.inner), factor, how)


def _worst_split(func: TracedFunc) -> tuple[Split, int] | None:
    """The split that overshoots its loop by most, and that loop's extent."""
    extents = dict(zip(model(func).args, func.largest_box, strict=False))
    found = []
    for split in func.stages[0].splits:
        if split.kind == "split" and split.factor and (extent := extents.get(split.old)):
            extents[split.inner], extents[split.outer] = split.factor, -(-extent // split.factor)
            if not split.tail.startswith(GUARDING_TAILS):
                found.append((extents[split.outer] * split.factor / extent, split, extent))
    return max(found, key=lambda each: (each[0], each[1].factor))[1:] if found else None


def tail(func: TracedFunc, evidence: Evidence) -> Iterator[Cause]:
    if (waste := _waste(func, evidence, "tail")) and (worst := _worst_split(func)):
        split, extent = worst
        axis = evidence.names.shown_var(root_of(split.old))
        text = (
            f"{waste[0]}: {split.factor} does not divide its {extent} points along "
            f"{axis}, so the last step goes over points that are done."
        )
        yield Cause(
            func, "tail", text, resplit(func, split, split.factor, evidence, GUARD), waste[1]
        )


def wide_vector(func: TracedFunc, evidence: Evidence) -> Iterator[Cause]:
    if (waste := _waste(func, evidence, "wide_vector")) and (worst := _worst_split(func)):
        (split, extent), note, stage = worst, model(func), func.stages[0]
        is_vector = (loop := stage.loop(split.inner)) and loop.kind == "vectorized"
        dense, axis = note.storage_order[0], evidence.names.shown_var(root_of(split.old))
        fix = resplit(func, split, split.factor, evidence, GUARD)
        if is_vector and func.largest_box[dense] >= split.factor and stage.loop(note.args[dense]):
            fix = evidence.draft(func).unvectorize().vectorize(Var(note.args[dense]), split.factor)
        text = (
            f"{waste[0]}: its {'vector' if is_vector else 'split'} covers {split.factor} points "
            f"along {axis}, and it is needed for only {extent} at a time."
        )
        yield Cause(func, "wide_vector", text, fix, waste[1])


def _spreads(func: TracedFunc, evidence: Evidence) -> list[int]:
    """For each dimension: how far apart the points lie that one statement reads of it."""
    readers = (each for each in evidence.computed if not each.inlined and each is not func)
    stages = (stage for reader in readers for stage in reader.stages)
    indices = [
        index for stage in stages for callee, index in evidence.reads(stage) if callee is func
    ]
    columns = zip(*indices, strict=True)
    offsets = (
        [each.offset for each in column if each] if all(column) else [0, 1] for column in columns
    )
    return [max(each) - min(each) for each in offsets] or [0] * len(model(func).args)


def _loop_that_repeats(func: TracedFunc, loops: list[tuple[TracedFunc, Stage, Loop]]) -> int:
    """The place of an outer loop over a dimension that the Func lacks, such as channels, or 0."""
    for at, (host, _, loop) in enumerate(loops[1:], 1):
        own, hosts = set(model(func).args), model(host).args
        if own < set(hosts) and len(host.stages) == 1 and loop.var in set(hosts) - own:
            steps = host.largest_box[hosts.index(loop.var) :][:1]
            if steps and steps[0] > 1 and func.stage_stores[0] >= steps[0] * func.cells:
                return at
    return 0


def _shared_along(func: TracedFunc, host: TracedFunc, evidence: Evidence) -> set[str]:
    """The host's arguments along which neighbours need some of the same points of a Func."""
    names = [*model(func).args]
    for callee, index in (each for stage in host.stages for each in evidence.reads(stage)):
        for at, each in enumerate(index if callee is func else ()):
            if each and each.axis >= 0:
                names[at] = model(host).args[each.axis]
    return {name for name, spread in zip(names, _spreads(func, evidence), strict=False) if spread}


def overlap(func: TracedFunc, evidence: Evidence) -> Iterator[Cause]:
    if not (waste := _waste(func, evidence, "overlap")):
        return
    note = model(func)
    loops = evidence.loops_around(note.store_at or note.compute_at)
    shared = _shared_along(func, loops[0][0], evidence) if loops else set()
    position = next(
        (at for at, (*_, loop) in enumerate(loops) if root_of(loop.var) in shared), None
    )
    text = f"{waste[0]}: the regions that it is computed for overlap."
    fix = evidence.placed(func, compute=None)
    if outer := _loop_that_repeats(func, loops):
        host, _, loop = loops[outer]
        step = evidence.loop_name(loop)
        text = f"{waste[0]}: the same values are made for each {step} of {host.name}."
        fix = evidence.draft(host).reorder(*(var_of(e) for *_, e in (loops[outer], *loops[:outer])))
    elif position is not None:
        host, stage, loop = loops[position]
        steps = f"neighbouring steps of {host.name}'s {evidence.loop_name(loop)}"
        text = f"{waste[0]}: the regions for {steps} overlap."
        outside = [Level(host.halide_name, each.name) for *_, each in loops[position + 1 :]]
        split = next((s for s in stage.splits if s.kind == "split" and s.outer == loop.var), None)
        if split and split.factor and len(host.stages) == 1:
            fix = resplit(host, split, 2 * split.factor, evidence)
        else:
            can_slide = loop.kind == "serial" and not position and not note.slides
            verb, level = "store" if can_slide else "compute", next(iter(outside), None)
            fix = evidence.placed(func, **{verb: level})
    yield Cause(func, "overlap", text, fix, waste[1])


def wide_bounds(func: TracedFunc, evidence: Evidence) -> Iterator[Cause]:
    """Halide bounds a remainder by its whole range, however little of it a tile needs."""
    loops, callers = evidence.loops_around(model(func).compute_at), evidence.callers(func)
    wrapping = [
        caller
        for caller in callers
        if any(c.func == func.halide_name and c.wraps for s in caller.stages for c in s.calls)
    ]
    wasted = (evidence.of(func).recomputed or 0) / (next(iter(func.stage_stores), 0) or 1)
    is_whole = math.prod(func.largest_box) >= 0.9 * math.prod(func.extents)
    if not (loops and wrapping and is_whole and wasted >= _SMALLEST_WASTE):
        return
    edge = wrapping[0]
    text = (
        f"{edge.name} reads {func.name} through a mirror, a wrap or a remainder, so one step of "
        f"{loops[0][0].name} can need all {shape(func.extents)} of it, and {percent(wasted)} of "
        f"its work is repeated. Put the boundary on the input, or store {edge.name} in its place."
    )
    fix = None
    if edge.inlined and callers == [edge] and len(model(edge).args) == len(model(func).args):
        own = dict(zip(map(Var, model(func).args), map(Var, model(edge).args), strict=True))
        fix = evidence.draft(func)
        for stretched in evidence.with_producers_beside(func):
            Calls(fix.schedule, stretched.halide_name).inline()
        for each in evidence.draft(func).own:
            is_level = any(isinstance(arg, Func) for arg in each.args)
            args = (
                each.args
                if is_level
                else (own.get(a, a) if isinstance(a, Var) else a for a in each.args)
            )
            Calls(fix.schedule, edge.halide_name).call(each.verb, *args)
    yield Cause(func, "wide_bounds", text, fix, wasted * evidence.share_with_guests(func))


def _obstacle(func: TracedFunc, evidence: Evidence) -> str:
    """What among the loops between a Func's two levels keeps Halide from following a window."""
    note = model(func)
    outside = [loop for *_, loop in evidence.loops_around(note.store_at)]
    for host, stage, loop in evidence.loops_around(note.compute_at):
        if note.store_at and note.store_at.func == host.halide_name and loop in outside:
            break
        where = f" {host.name}'s loop over {evidence.loop_name(loop)}"
        splits = [
            each for each in stage.splits if loop.var.startswith(each.old) or each.old == loop.var
        ]
        if loop.kind in ("parallel", "vectorized"):
            return f",{where} being {loop.kind}"
        if any(each.kind == "fuse" for each in splits):
            return f", because{where} is fused"
        if tails := [each.tail for each in splits if each.tail.startswith(GUARDING_TAILS)]:
            return f", because{where} is split with {tails[0]}"
        if splits:
            return f", because{where} comes from a split"
    return ""


def no_slide(func: TracedFunc, evidence: Evidence) -> Iterator[Cause]:
    if waste := _waste(func, evidence, "no_slide"):
        text = (
            f"{waste[0]}. It is stored outside its compute level, but its window did not "
            f"slide{_obstacle(func, evidence)}."
        )
        fix = evidence.placed(func, compute=model(func).store_at).remove(*LEVEL_VERBS["store"])
        yield Cause(func, "no_slide", text, fix, waste[1])


def no_fold(func: TracedFunc, evidence: Evidence) -> Iterator[Cause]:
    note, own = model(func), evidence.of(func)
    if not (note.slides and own.storage) or own.folded or _waste(func, evidence, "no_slide"):
        return
    spreads = _spreads(func, evidence)
    windows = [
        1 << (box + spread - 1).bit_length()
        for box, spread in zip(func.largest_box, spreads, strict=False)
    ]
    gains = [held / window for held, window in zip(own.storage, windows, strict=False)]
    if max(gains, default=0) < 4 or evidence.share_of_values(func) < _SMALLEST_FUNC:
        return
    axis = max(range(len(gains)), key=lambda at: (gains[at] >= 4, at))
    fix = evidence.draft(func).call("fold_storage", Var(note.args[axis]), windows[axis])
    if not any(spreads):
        fix = evidence.placed(func, store=note.compute_at)
    text = (
        f"{func.name} is stored outside its compute level, but was not "
        f"folded{_obstacle(func, evidence)}. It holds {shape(own.storage)}, "
        f"{byte_size(own.peak_bytes)}, where {windows[axis]:,} along "
        f"{evidence.names.shown_var(note.args[axis])} would do."
    )
    # Its cost is that of the misses that the larger storage takes.
    misses = (own.cache_misses or 0) / (evidence.figures.traced_share or 1)
    share = evidence.share(func) * misses / (own.statements or 1)
    yield Cause(func, "no_fold", text, fix, share)


RULES = (inlined, unscheduled_update, tail, wide_vector, overlap, no_slide, no_fold)
