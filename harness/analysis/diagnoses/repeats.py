"""Why values are computed again, and whether a window slid and folded as the schedule meant."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import takewhile

from harness.analysis.cache import SECOND_LEVEL_BYTES
from harness.analysis.diagnoses.evidence import FuncEvidence, LoopEvidence, reachable, root_of
from harness.analysis.diagnoses.rule import Found, bytes_held, rule, values_computed
from harness.schedule.directives import GUARD, LEVEL_VERBS, Func, Var
from harness.schedule.editing import Calls
from harness.schedule.model import Split
from harness.trace.model import TracedFunc
from harness.wording import byte_size, count, listing, percent, plural, shape

_SMALLEST_WASTE = 0.2
"""Of a Func's own values. Good tiles overlap by less."""
_SMALLEST_FUNC = 0.05
_SMALLEST_SAVING = 0.15
"""Operations are a rough measure of time, and a smaller saving may be none."""
_OPERATIONS_PER_BYTE = 0.75
"""What a core could do while a byte goes to main memory and comes back."""
_Levels = dict[str, LoopEvidence | None]


def recomputed_by(func: TracedFunc, recomputed: int) -> dict[str, int]:
    """The parts sum to the whole. Without a schedule, repeats across Produces are all overlap."""
    if func.inlined:
        return {"inlined": recomputed} if recomputed else {}
    note = func.note
    parts = {"tail": func.repeats.in_tail, "wide_vector": func.repeats.too_wide}
    parts["no_slide"] = func.repeats.in_realization if note and note.slides else 0
    has_no_level = note and note.role == "func" and not note.compute_at
    rebuilt = has_no_level and len(func.stages) > 1 and func.stages[0].loops
    parts["unscheduled_update" if rebuilt else "overlap"] = recomputed - sum(parts.values())
    return {cause: part for cause, part in parts.items() if part}


def _waste(func: FuncEvidence, cause: str) -> Found | None:
    """One cause's share of the run, with the start of a sentence on it, if it matters."""
    part = (func.figures.recomputed_by or {}).get(cause, 0)
    wasted = part / (func.stages[0].values or 1)
    if wasted < _SMALLEST_WASTE or func.share_of_values < _SMALLEST_FUNC:
        return None
    opening = f"{func.name} computes {plural(part, 'value')} again, {percent(wasted)} of its work"
    # One with no level has no guests, though it repeats all that is inlined into it.
    return Found(opening, wasted * (func.share if func.has_level else func.share_of_its_stores))


@rule(lowers=values_computed)
def inlined(func: FuncEvidence) -> Iterator[Found]:
    own, calls = func.figures, func.figures.calls or 0
    # Where data picks the points, as in a table, only the traced part shows how few they are.
    points = func.traced.cells if own.recomputed is None else calls - own.recomputed
    if not (own.inlined and 0 < points < calls):
        return
    is_table = all(call.index == [None] for call in func.calls_by(*func.callers))
    levels: _Levels = {"compute": None} if is_table else _levels_for(func)
    # Stored, each point would take a store, and each use a load.
    storing = points * (1 if levels["compute"] else _cost_at_the_root(func))
    each = func.stages[0].operations
    saved = (calls - points) * each - calls - storing
    share = func.own_share * saved / (calls * max(each, 1))
    if share >= _SMALLEST_SAVING:
        elements = len(func.traced.types)
        few = ("" if own.points else "about ") + plural(own.points or points // elements, "point")
        times = count(calls // elements)
        text = f"{func.name} is inlined, so it is computed at each use: {times} times"
        fix = func.placed(**levels) if is_table else _stored(func, levels)
        yield Found(f"{text} for {few}.", share, fix)


def _cost_at_the_root(func: FuncEvidence) -> float:
    """In operations for each value. Vectors make arithmetic cheaper, but not main memory."""
    value_bytes = max(each.bytes for each in func.traced.types)
    if (func.figures.points or 0) * value_bytes <= SECOND_LEVEL_BYTES:
        return 1
    lanes = max(host.figures.vector_width or 1 for host in func.hosts)
    return 1 + _OPERATIONS_PER_BYTE * value_bytes * lanes


def _levels_for(func: FuncEvidence) -> _Levels:
    """Where to store and compute a Func, once for each tile or strip of what uses it."""
    # It cannot be computed outside the loop in which one of its producers is.
    producers = (read.func for stage in func.stages for read in stage.reads)
    inner = [each for each in producers if each.computed_at and each.computed_at.func is not func]
    if inner:
        last = max(inner, key=lambda each: len(each.loops_outside))
        window = {"store": last.stored_at} if last.model.slides else {}
        return window | {"compute": last.computed_at}
    tiles = {host.computed_at or _tile_of(host) for host in func.hosts}
    return {"compute": tiles.pop() if len(tiles) == 1 else None}


def _stored(func: FuncEvidence, levels: _Levels) -> Calls:
    """A draft in which it keeps the vectors that it had as part of its hosts."""
    fix, at = func.placed(**levels), levels["compute"]
    vectors = [loop for host in func.hosts for loop in host.main_stage.loops_of("vectorized")]
    lanes = min((loop.extent for loop in vectors if loop.root in func.args[:1]), default=0)
    if 1 < lanes <= next(iter(func.traced.extents), 0):
        across = Var(func.args[0])
        # A part of a row may be narrower than a vector.
        in_rows = not at or all(loop.root != across.name for loop in at.outwards)
        for stage in func.stages:
            if any(loop.var == across for loop in stage.loops_of("serial")):
                calls = Calls(fix.schedule, func.halide_name, stage.number).unvectorize()
                calls.vectorize(across, lanes, "Auto" if in_rows and not stage.number else GUARD)
    return fix


def _tile_of(host: FuncEvidence) -> LoopEvidence | None:
    """The innermost loop that goes from one whole tile or strip to the next."""
    if len(host.stages) > 1:
        return None
    stage = host.stages[0]
    narrow = {loop.model.var for loop in stage.loops_of("vectorized", "unrolled")}
    cut = (loop for loop in stage.loops if loop.split and loop.split.inner not in narrow)
    tiles = [loop for loop in cut if loop.model.extent != 1]
    within = {loop for loop in stage.loops if "." in loop.model.var and not loop.split}
    outermost = tiles[-1] if tiles else None
    return next((loop for loop in tiles if within.isdisjoint(loop.outwards)), outermost)


@rule(lowers=values_computed)
def unscheduled_update(func: FuncEvidence) -> Iterator[Found]:
    if waste := _waste(func, "unscheduled_update"):
        # An `hl.sum` has no name to schedule it by, but the inlined Func that it is part of has.
        is_part = not func.is_named and [each.model.inlined for each in func.callers] == [True]
        owner = func.callers[0] if is_part else func
        text = f"{waste.text}: it has updates and no compute level, so each use builds it afresh."
        yield Found(text, waste.share, _stored(owner, _levels_for(owner)))


def _overshooting(func: FuncEvidence) -> list[tuple[Split, int]]:
    """Each split with no guard and its loop's extent. The one that overshoots most is first."""
    extents = dict(zip(func.args, func.traced.largest_box, strict=False))
    found = []
    for split in func.model.stages[0].splits:
        if split.kind == "split" and split.factor and (extent := extents.get(split.old)):
            extents[split.inner], extents[split.outer] = split.factor, -(-extent // split.factor)
            if not split.is_guarded:
                found.append((extents[split.outer] * split.factor / extent, split, extent))
    return [each[1:] for each in sorted(found, key=lambda each: (-each[0], -each[1].factor))]


@rule(lowers=values_computed)
def tail(func: FuncEvidence) -> Iterator[Found]:
    if (waste := _waste(func, "tail")) and (splits := _overshooting(func)):
        fix, reasons = func.draft(), []
        for split, extent in [each for each in splits if each[1] % each[0].factor] or splits[:1]:
            fix.resplit(split.inner, split.factor, GUARD)
            along = func.run.names.shown_var(root_of(split.old))
            reasons.append(f"{split.factor} does not divide its {extent} points along {along}")
        text = f"{waste.text}: {listing(reasons)}, so the last step goes over points that are done."
        yield Found(text, waste.share, fix)


@rule(lowers=values_computed)
def wide_vector(func: FuncEvidence) -> Iterator[Found]:
    if (waste := _waste(func, "wide_vector")) and (splits := _overshooting(func)):
        (split, extent), stage = splits[0], func.stages[0]
        is_vector = any(loop.model.var == split.inner for loop in stage.loops_of("vectorized"))
        dense = next((loop for loop in stage.loops if loop.axis == func.innermost), None)
        if is_vector and dense and dense.model.var in func.args and dense.extent >= split.factor:
            fix = func.draft().unvectorize().vectorize(dense.var, split.factor)
        else:
            fix = func.draft().resplit(split.inner, split.factor, GUARD)
        text = (
            f"{waste.text}: its {'vector' if is_vector else 'split'} covers {split.factor} points "
            f"along {func.run.names.shown_var(root_of(split.old))}, and it is needed for only "
            f"{extent} at a time."
        )
        yield Found(text, waste.share, fix)


def _spreads(func: FuncEvidence) -> list[int]:
    """For each dimension: how far apart the points lie that one statement reads of it."""
    readers = (each for each in func.run.computed if each.stores and each is not func)
    indices = [at for each in readers for stage in each.stages for at in stage.reads_of(func)]
    columns = zip(*indices, strict=True)
    offsets = ([i.offset for i in column if i] if all(column) else [0, 1] for column in columns)
    return [max(each) - min(each) for each in offsets] or [0] * len(func.args)


def _repeats_all(func: FuncEvidence, loop: LoopEvidence) -> bool:
    """Whether a loop goes over a dimension that the Func lacks, such as channels."""
    host = loop.func
    lacks = set(func.args) < set(host.args) and loop.model.var in set(host.args) - set(func.args)
    repeats = loop.extent > 1 and func.stages[0].values >= loop.extent * func.traced.cells
    return lacks and repeats and len(host.stages) == 1


def _shared_along(func: FuncEvidence, host: FuncEvidence) -> set[str]:
    """The host's arguments along which neighbours need some of the same points of a Func."""
    names = [*func.args]
    for index in (each for stage in host.stages for each in stage.reads_of(func)):
        for at, each in enumerate(index):
            if each and each.axis >= 0:
                names[at] = host.args[each.axis]
    return {name for name, spread in zip(names, _spreads(func), strict=False) if spread}


@rule(lowers=values_computed)
def overlap(func: FuncEvidence) -> Iterator[Found]:
    if not (waste := _waste(func, "overlap")):
        return
    loops = func.stored_at.outwards if func.stored_at else []
    shared = _shared_along(func, loops[0].func) if loops else set()
    if loop := next((each for each in loops[1:] if _repeats_all(func, each)), None):
        reason = f"the same values are made for each {loop.shown} of {loop.func.name}"
        fix = loop.func.draft().reorder(loop.var, *(e.var for e in loops[: loops.index(loop)]))
    elif loop := next((each for each in loops if each.root in shared), None):
        reason = f"the regions for neighbouring steps of {loop.func.name}'s {loop.shown} overlap"
        outside = next(iter(loop.outwards[1:]), None)
        if loop.split and loop.split.factor and len(loop.func.stages) == 1:
            fix = loop.func.draft().resplit(loop.split.inner, 2 * loop.split.factor)
        elif loop.kind == "serial" and loop is loops[0] and not func.model.slides:
            fix = func.placed(store=outside)
        else:
            fix = func.placed(compute=outside)
    else:
        reason, fix = "the regions that it is computed for overlap", func.placed(compute=None)
    yield Found(f"{waste.text}: {reason}.", waste.share, fix)


@rule(lowers=values_computed)
def wide_bounds(func: FuncEvidence) -> Iterator[Found]:
    """Halide bounds a remainder by its whole range, however little of it a tile needs."""
    edge = next((e for e in func.callers if any(call.wraps for call in func.calls_by(e))), None)
    wasted = (func.figures.recomputed or 0) / (func.stages[0].values or 1)
    is_whole = math.prod(func.traced.largest_box) >= 0.9 * math.prod(func.traced.extents)
    if not (edge and func.computed_at and is_whole and wasted >= _SMALLEST_WASTE):
        return
    name = func.run.names.func(edge.halide_name) if edge.is_named else edge.name
    text = (
        f"{name} reads {func.name} through a mirror, a wrap or a remainder, so one step of "
        f"{func.computed_at.func.name} can need all {shape(func.traced.extents)} of it, and "
        f"{percent(wasted)} of its work is repeated. Put the boundary on the input, or store "
        f"{name} in its place."
    )
    beside = [each for each in func.run.computed if each.computed_at is func.computed_at]
    stretched = reachable([func], lambda host: (each for each in beside if host in each.hosts))
    can_swap = edge.model.inlined and func.callers == [edge] and len(edge.args) == len(func.args)
    fix = _in_place_of(func, edge, [e for e in beside if e in stretched]) if can_swap else None
    kernels = func.hosts if func.run.figures.kernels else []
    yield Found(text, wasted * func.share, fix, explains=[*stretched, *func.guests, *kernels])


def _in_place_of(func: FuncEvidence, edge: FuncEvidence, inlined: list[FuncEvidence]) -> Calls:
    """A draft in which the boundary condition has the directives of the Func that it reads."""
    fix, renamed = edge.draft(), dict(zip(map(Var, func.args), map(Var, edge.args), strict=True))
    for stretched in inlined:
        Calls(fix.schedule, stretched.halide_name).inline()
    for each in func.draft().own:
        names = {} if any(isinstance(arg, Func) for arg in each.args) else renamed
        fix.call(each.verb, *(names.get(a, a) if isinstance(a, Var) else a for a in each.args))
    return fix


def _obstacle(func: FuncEvidence) -> str:
    """What among the loops between a Func's two levels keeps Halide from following a window."""
    around = func.computed_at.outwards if func.computed_at else []
    for loop in takewhile(lambda loop: loop is not func.stored_at, around):
        where = f"{loop.func.name}'s loop over {loop.shown}"
        splits = [each for each in loop.stage.model.splits if loop.model.var.startswith(each.old)]
        if loop.kind in ("parallel", "vectorized"):
            return f", {where} being {loop.kind}"
        if any(each.kind == "fuse" for each in splits):
            return f", because {where} is fused"
        if tails := [each.tail for each in splits if each.is_guarded]:
            return f", because {where} is split with {tails[0]}"
        if splits:
            return f", because {where} comes from a split"
    return ""


@rule(lowers=values_computed)
def no_slide(func: FuncEvidence) -> Iterator[Found]:
    if waste := _waste(func, "no_slide"):
        text = (
            f"{waste.text}. It is stored outside its compute level, but its window did not "
            f"slide{_obstacle(func)}."
        )
        fix = func.placed(compute=func.stored_at).remove(*LEVEL_VERBS["store"])
        yield Found(text, waste.share, fix)


@rule(lowers=bytes_held)
def no_fold(func: FuncEvidence) -> Iterator[Found]:
    own = func.figures
    if not (func.model.slides and own.storage) or own.folded or _waste(func, "no_slide"):
        return
    spreads = _spreads(func)
    boxes = zip(func.traced.largest_box, spreads, strict=False)
    windows = [1 << (box + spread - 1).bit_length() for box, spread in boxes]
    pairs = enumerate(zip(own.storage, windows, strict=False))
    axis = max((at for at, (held, window) in pairs if held >= 4 * window), default=None)
    if axis is None or func.share_of_values < _SMALLEST_FUNC:
        return
    fix = func.draft().call("fold_storage", Var(func.args[axis]), windows[axis])
    text = (
        f"{func.name} is stored outside its compute level, but was not folded{_obstacle(func)}. "
        f"It holds {shape(own.storage)}, {byte_size(own.peak_bytes)}, where {windows[axis]:,} "
        f"along {func.run.names.shown_var(func.args[axis])} would do."
    )
    # Its cost is that of the misses that the larger storage takes.
    misses = (own.cache_misses or 0) / (func.run.figures.traced_share or 1)
    share = func.own_share * misses / (own.statements or 1)
    yield Found(text, share, fix if any(spreads) else func.placed(store=func.computed_at))
