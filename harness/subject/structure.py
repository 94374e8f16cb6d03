"""Reads a scheduled pipeline's Funcs, calls and storage: what the Python bindings do not expose."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import halide as hl

from harness.subject import calling
from harness.subject.pasting import Definitions
from harness.subject.serialized import Node
from harness.trace.notes import BufferNote, FuncNote

# Values of the enums in Halide's serialization schema.
_PARALLEL, _VECTORIZED, _FIRST_GPU_LOOP = 1, 2, 5
_PREDICATE_LOADS, _PREDICATE_STORES, _BLENDS = 3, 4, (6, 7)
_SPLIT, _RENAME = 0, 1
_FUNC_ARGUMENT, _BUFFER_ARGUMENT, _IMAGE_ARGUMENT = 1, 2, 4


@dataclass
class Structure:
    funcs: list[FuncNote]
    """Inputs, then producers before their consumers."""
    buffers: list[BufferNote]
    """The inputs that are plain Buffers."""
    parameters: dict[str, Any]
    """Every ImageParam and Param, as an `hl.Parameter`."""
    memory_types: dict[str, hl.MemoryType]
    uses_gpu: bool
    definitions: Definitions


def read_structure(pipeline: hl.Pipeline, written: Definitions | None = None) -> Structure:
    """`written` is the pipeline as it was before an autoscheduler pasted Funcs into others."""
    data, parameters = hl.serialize_pipeline(pipeline, get_params=True)
    root = Node.root(data)
    nodes = root.children("funcs", "Func")
    names = [node.text("name") for node in nodes]
    outputs = root.texts("outputs")
    inputs: dict[str, FuncNote] = {}
    funcs = {
        name: _read_func(node, names, name in outputs, inputs)
        for name, node in zip(names, nodes, strict=True)
    }
    stages = {name: _definitions(node) for name, node in zip(names, nodes, strict=True)}
    if written and written.notes.keys() - funcs.keys() - inputs.keys():
        _restore(written, funcs, stages)
    redirects: dict[tuple[str, str], str] = {}
    for name, node in zip(names, nodes, strict=True):
        wrappers = node.child("schedule", "FuncSchedule").children("wrappers", "Wrapper")
        by_caller = {each.text("caller"): names[each.integer("func")] for each in wrappers}
        redirects |= _call_through(name, by_caller, funcs)
    for name, note in funcs.items():
        # Halide calls an input through Funcs of its own, which only a schedule shows.
        generated = re.fullmatch(r"(.*_im|lambda_\d+)(\$\d+)?", name)
        if generated and note.inlined and note.only_loads and len(note.calls[0]) == 1:
            (callee,) = note.calls[0]
            if callee in inputs or name.startswith("lambda_"):
                _call_through(name, {"": callee}, funcs)

    buffers = []
    for buffer in root.children("buffers", "Buffer"):
        dimensions = buffer.children("dimensions", "BufferDimension")
        layout = (
            [each.integer(part) for each in dimensions] for part in ("min", "extent", "stride")
        )
        buffers.append(BufferNote(buffer.text("name"), *layout))
    ordered = _producers_first(outputs, funcs | inputs)
    reached = {note.name for note in ordered}
    return Structure(
        ordered,
        [buffer for buffer in buffers if buffer.name in reached],
        parameters,
        {
            name: _memory_type(node.child("schedule", "FuncSchedule").byte("memory_type"))
            for name, node in zip(names, nodes, strict=True)
        },
        any(kind >= _FIRST_GPU_LOOP for node in nodes for kind in _loop_kinds(_stages(node))),
        Definitions(funcs | inputs, stages, redirects),
    )


def _memory_type(code: int) -> hl.MemoryType:
    kinds = hl.MemoryType
    return (kinds.Auto, kinds.Heap, kinds.Stack, kinds.Register)[code if code < 4 else 0]


def _definitions(func: Node) -> list[Node]:
    return [func.child("pure", "Definition"), *func.children("updates", "Definition")]


def _schedules(definition: Node) -> list[Node]:
    """A definition's schedule, and those of its specializations."""
    schedules = [definition.child("schedule", "StageSchedule")]
    for specialization in definition.children("specializations", "Specialization"):
        schedules += _schedules(specialization.child("definition", "Definition"))
    return schedules


def _stages(func: Node) -> list[Node]:
    return [schedule for definition in _definitions(func) for schedule in _schedules(definition)]


def _loop_kinds(stages: list[Node]) -> set[int]:
    return {loop.byte("for_type") for stage in stages for loop in stage.children("loops", "Loop")}


def _tails(stages: list[Node]) -> set[int]:
    splits = [split for stage in stages for split in stage.children("splits", "Split")]
    return {split.byte("tail") for split in splits if split.byte("kind") == _SPLIT}


def _read_func(func: Node, names: list[str], output: bool, inputs: dict[str, FuncNote]) -> FuncNote:
    schedule, definitions, stages = (
        func.child("schedule", "FuncSchedule"),
        _definitions(func),
        _stages(func),
    )
    args, extern = func.texts("args"), bool(func.text("extern_name"))
    storage = schedule.children("storage", "StorageDim")
    alignments = {each.text("var"): each.constant("alignment") or 1 for each in storage}
    values = [calling.without_lets(value) for value in definitions[0].expressions("values")]
    calls = [value.text("name") if value.kind == "Call" else "" for value in values]
    note = FuncNote(
        name=func.text("name"),
        role="output" if output else "func",
        inlined=not (
            output
            or extern
            or len(stages) > 1
            or schedule.child("compute_level", "LoopLevel").text("var")
        ),
        types=[(each.byte("code"), each.byte("bits")) for each in func.children("types", "Type")],
        args=args,
        calls=[calling.count_calls(definition, inputs) for definition in definitions],
        only_loads=bool(values) and all(map(calling.is_load, values)),
        undefined=set(calls) == {"undef"},
        extern=extern,
        memoized=bool(schedule.byte("memoized")),
        asynchronous=bool(schedule.byte("asynchronous")),
        prefetches=any(stage.children("prefetches", "Leaf") for stage in stages),
        parallel=_PARALLEL in _loop_kinds(stages),
        races=any(stage.byte("races") for stage in stages),
        blends=bool(_tails(_schedules(definitions[0])).intersection(_BLENDS)),
        overshoots=any(map(_overshoots, _schedules(definitions[0]))),
        masks_loads=_PREDICATE_LOADS in _tails(stages),
        masks_stores=_PREDICATE_STORES in _tails(stages),
        lone_lane_period=_lone_lane_period(stages[0]) if len(stages) == 1 else 0,
        storage_order=[args.index(var) for var in alignments],
        alignments=[alignments[var] for var in args],
        hoisted=bool(schedule.child("hoist_level", "LoopLevel").text("var")),
        copies=schedule.constant("ring_buffer") or 1,
    )
    for argument in func.children("extern_arguments", "ExternArgument"):
        if argument.byte("kind") == _FUNC_ARGUMENT:
            note.calls[0][names[argument.integer("func")]] = 1
        elif argument.byte("kind") in (_BUFFER_ARGUMENT, _IMAGE_ARGUMENT):
            name = argument.text("buffer") or argument.text("image")
            inputs.setdefault(name, FuncNote(name, "input"))
            note.calls[0][name] = 1
    return note


def _restore(
    written: Definitions, funcs: dict[str, FuncNote], stages: dict[str, list[Node]]
) -> None:
    """Bring back the Funcs that were pasted away, as inlined ones."""
    for name, definitions in written.stages.items():
        calls = [calling.count_calls(definition, {}) for definition in definitions]
        if name not in funcs:
            funcs[name], stages[name] = replace(written.notes[name], calls=calls), definitions
            funcs[name].inlined = True
        elif all(callee in written.notes for stage in funcs[name].calls for callee in stage):
            funcs[name].calls, stages[name] = calls, definitions


def _call_through(
    wrapped: str, wrappers: dict[str, str], funcs: dict[str, FuncNote]
) -> dict[tuple[str, str], str]:
    """Send calls to a Func to its wrappers, by caller. The wrapper under "" serves the rest."""
    redirects = {}
    for caller in funcs.values() if wrappers else ():
        exempt = caller.name == wrapped or caller.name in wrappers.values()
        wrapper = wrappers.get(caller.name, None if exempt else wrappers.get(""))
        for calls in caller.calls:
            if wrapper and wrapped in calls:
                calls[wrapper] = calls.get(wrapper, 0) + calls.pop(wrapped)
                redirects[caller.name, wrapped] = wrapper
    return redirects


def _splits_of_constants(stage: Node) -> Iterator[tuple[Node, int, int]]:
    """Each split of a loop whose extent is a constant, with that extent and the factor."""
    extents: dict[str, int] = {}
    for split in stage.children("splits", "Split"):
        old, outer, inner = (split.text(part) for part in ("old", "outer", "inner"))
        extent, factor = extents.get(old, 0), split.constant("factor") or 0
        if split.byte("kind") == _RENAME:
            extents[outer] = extent
        elif split.byte("kind") != _SPLIT:
            extents[old] = extents.get(outer, 0) * extents.get(inner, 0)
        elif factor:
            extents[inner], extents[outer] = factor, -(-extent // factor)
            if extent:
                yield split, extent, factor


def _overshoots(stage: Node) -> bool:
    """A tile with a tail of its own may fill the Func's box before the last tile is done."""
    return any(extent % factor for _, extent, factor in _splits_of_constants(stage))


def _lone_lane_period(stage: Node) -> int:
    """Where PredicateStores splits a constant extent and one lane is left over, Halide traces
    that lane just like a full vector. Returns how many vectors make up the extent, or 0.
    """
    loops = stage.children("loops", "Loop")
    for split, extent, factor in _splits_of_constants(stage):
        innermost = [loop.text("var") for loop in loops[:2]] == [
            split.text("inner"),
            split.text("outer"),
        ]
        masked = (
            split.byte("tail") == _PREDICATE_STORES and loops[0].byte("for_type") == _VECTORIZED
        )
        if innermost and masked and extent % factor == 1:
            return extent // factor + 1
    return 0


def _producers_first(outputs: list[str], funcs: dict[str, FuncNote]) -> list[FuncNote]:
    """The Funcs that the outputs need. Depth first, which keeps related Funcs together."""
    seen: set[str] = set()
    ordered: list[FuncNote] = []
    waiting = [(name, False) for name in reversed(outputs)]
    while waiting:
        name, ready = waiting.pop()
        if ready:
            ordered.append(funcs[name])
        elif name not in seen:
            seen.add(name)
            callees = [callee for calls in funcs[name].calls for callee in calls]
            waiting += [(name, True), *((callee, False) for callee in reversed(callees))]
    return sorted(ordered, key=lambda note: note.role != "input")
