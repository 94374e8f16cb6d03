"""Gives a run the figures that its untraced code decides, in place of those of its trace."""

from __future__ import annotations

from dataclasses import replace

from harness.analysis.addresses import PATTERNS
from harness.analysis.figures import Figures, FuncFigures
from harness.schedule.counts import CountsNote, FuncCounts
from harness.trace.model import Trace


def add_counts(figures: Figures, trace: Trace, note: CountsNote) -> None:
    """What data decides is left as it is. So are the Funcs that an extern stage reads or writes."""
    known, has_tasks = note.known, note.tasks_known and not trace.note.gpu
    stores = {func.halide_name: figures.funcs[func.name].stores for func in trace.funcs}
    loads = {name: note.loads_of(name, stores) for name in note.funcs}
    figures.float_operations = note.float_operations if known else None
    for func in trace.funcs:
        own = figures.funcs[func.name]
        if own.calls and (calls := note.calls.get(func.halide_name, own.calls)) < own.calls:
            own.recomputed = own.recomputed and max(own.recomputed - own.calls + calls, 0)
            own.calls = calls
        if counts := note.funcs.get(func.halide_name):
            if own.loads is not None and (by_consumer := loads[func.halide_name]) is not None:
                own.loads = sum(by_consumer.values())
            _add_accesses(own, counts, has_updates=len(func.stages) > 1)
            if has_tasks and own.stores:
                _add_tasks(own, counts, known)
    names = {func.name: func.halide_name for func in trace.funcs}
    for at, edge in enumerate(figures.dataflow or ()):
        by_consumer, consumer = loads.get(names[edge.producer]), names[edge.consumer]
        if figures.dataflow and by_consumer is not None and stores[consumer] is not None:
            figures.dataflow[at] = replace(edge, loads=by_consumer.get(consumer, 0))
    if has_tasks:
        tasks = figures.parallel_tasks = sum(each.tasks for each in note.funcs.values())
        if known and note.work:
            figures.task_balance = note.task_balance
            figures.serial_share = note.serial_work / note.work
            figures.work_per_task = (note.work - note.serial_work) / tasks if tasks else None


def _add_accesses(own: FuncFigures, counts: FuncCounts, has_updates: bool) -> None:
    own.unrolled = counts.unrolled
    if counts.loads_known and counts.stores_known:
        own.vector_accesses = {kind: counts.vector_accesses.get(kind, 0) for kind in PATTERNS}
    if not counts.stores_known or own.stores is None:
        return
    if has_updates and own.updates is not None:  # A vector reduction is traced lane by lane.
        own.updates += counts.stores - own.stores
        own.stored_again = own.stored_again and own.stored_again + counts.stores - own.stores
    own.stores = counts.stores
    if own.stores:
        own.statements, own.vector_width = counts.statements, counts.vector_width
        own.vector_share = counts.vector_stores / own.stores


def _add_tasks(own: FuncFigures, counts: FuncCounts, work_is_known: bool) -> None:
    own.parallel_tasks = counts.tasks
    if counts.stores_known:
        own.serial_stores = counts.serial_stores
    if counts.tasks and counts.parallel_loops:
        own.tasks_per_loop = counts.tasks / counts.parallel_loops
        own.work_per_task = counts.task_work / counts.tasks if work_is_known else own.work_per_task
