"""Decides what gets a panel, what is written above it, and which arrows join the panels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from harness import wording
from harness.analysis.figures import Figures
from harness.scene.grids import Shape, plane_labels, shape_of
from harness.trace.model import Trace, TracedFunc


@dataclass
class FuncNode:
    name: str
    details: list[str]
    """The lines under its name."""
    shape: Shape | None = None
    """None for a dashed box: a Func that has no cells to show."""
    plane_labels: list[str] = field(default_factory=list)
    level: int = 0
    """Producers have lower levels than their consumers."""


@dataclass
class Graph:
    nodes: list[FuncNode]
    arrows: list[tuple[int, int]]
    left_out: str
    """A line on the Funcs that have no node."""


def graph_of(trace: Trace, figures: Figures, wanted: Sequence[str], most: int, boxes: int) -> Graph:
    """For the Funcs in `wanted`, or else the `most` busiest, of which up to `boxes` are inlined."""
    funcs = [trace.func(name) for name in dict.fromkeys(wanted)] or trace.funcs
    inlined = [func for func in funcs if func.inlined]
    folded: list[TracedFunc] = []
    if not wanted and (len(inlined) > boxes or len(funcs) > most):
        # Wrappers and boundary conditions go first, since they cost next to nothing.
        folded = [func for func in inlined if not figures.funcs[func.name].computes]
        if len(inlined) - len(folded) > boxes or len(funcs) - len(folded) > most:
            folded = sorted(inlined, key=lambda func: func in folded)
    shown = [func for func in funcs if func not in folded]
    shown.sort(key=lambda func: (func.role == "func", -(func.stores or 0) - (func.loads or 0)))
    dropped, shown = shown[most:], sorted(shown[:most], key=lambda func: func.index)

    numbers = {func.name: number for number, func in enumerate(shown)}
    callees: dict[str, list[str]] = {func.name: [] for func in trace.funcs}
    for edge in figures.dataflow or []:
        callees[edge.consumer].append(edge.producer)
    arrows = [
        (numbers[source], numbers[func.name])
        for func in shown
        for source in _nearest_shown(func.name, callees, numbers)
    ]
    nodes = [_node(func, figures, _variables(trace, func), len(shown) <= 4) for func in shown]
    _assign_levels(nodes, arrows)
    parts = [f"{wording.listing([func.name for func in folded], 2)} (inlined)"] if folded else []
    if dropped:
        parts.append(f"{wording.plural(len(dropped), 'smaller Func')} (pick with --func)")
    return Graph(nodes, arrows, f"Not drawn: {'; '.join(parts)}" if parts else "")


def _nearest_shown(name: str, callees: dict[str, list[str]], shown: dict[str, int]) -> list[str]:
    """A Func's producers, looking through those that have no node."""
    seen, waiting, found = {name}, [*callees[name]], []
    while waiting:
        callee = waiting.pop()
        if callee not in seen:
            seen.add(callee)
            if callee in shown:
                found.append(callee)
            else:
                waiting += callees[callee]
    return found


def _variables(trace: Trace, func: TracedFunc) -> list[str]:
    """An input names no variables, so it borrows those of a Func of as many dimensions."""
    named = [each.note.args for each in (func, *trace.funcs) if each.note and each.note.args]
    fitting = [args for args in named if len(args) == len(func.extents) and all(args)]
    return next((args for args in fitting if args[0][0] != "_"), []) if func.extents else []


def _node(func: TracedFunc, figures: Figures, variables: list[str], roomy: bool) -> FuncNode:
    if func.inlined:
        calls = figures.funcs[func.name].calls
        return FuncNode(
            func.name, ["inlined", *([] if calls is None else [wording.plural(calls, "call")])]
        )
    if not func.cells:
        return FuncNode(func.name, ["coordinates lost" if func.unplaced else "never touched"])
    shape = shape_of(func, variables)
    size = wording.shape(func.extents)
    if roomy and any(low for low, _ in func.bounds or []):
        size += " at " + ",".join(str(low) for low, _ in func.bounds or [])
    return FuncNode(
        func.name,
        [" ".join(filter(None, [func.type_name, size]))],
        shape,
        plane_labels(shape, variables),
    )


def _assign_levels(nodes: list[FuncNode], arrows: list[tuple[int, int]]) -> None:
    """Put each producer just before its first consumer. With no arrows, keep the trace's order."""
    if not arrows:
        for level, node in enumerate(nodes):
            node.level = level
    for _ in nodes:  # Bounded, since a damaged trace may show a cycle.
        late = [(p, c) for p, c in arrows if nodes[p].level >= nodes[c].level]
        for producer, consumer in late:
            nodes[producer].level = min(nodes[producer].level, nodes[consumer].level - 1)
        if not late:
            return
