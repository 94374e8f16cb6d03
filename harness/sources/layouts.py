"""Works out where each input and output lies in memory, within what the pipeline demands of it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import halide as hl
import numpy as np

from harness.compiler.expressions import Scope, Undecidable, evaluate, text_of
from harness.schedule.counts import Region
from harness.sources.building import Built
from harness.sources.parameters import scalar_value
from harness.sources.shapes import input_frames, output_extents
from harness.subject.subject import Subject
from harness.trace.notes import BufferNote

Outputs = list[tuple[hl.Func, hl.Buffer]]
"""A Buffer for each element of each output."""
_MOST_ROUNDING = 4096


class Wanted(NamedTuple):
    """The region that a Buffer is to hold, before its constraints have their say."""

    parameter: hl.Parameter
    mins: Sequence[int]
    extents: Sequence[int]


def planned_layouts(built: Built, enlarged: Mapping[int, Region] | None = None) -> list[BufferNote]:
    """Where the inputs and outputs will lie, before any Buffer is made or any code compiled."""
    subject = built.subject
    wanted = [
        Wanted(subject.inputs[name], [0] * len(frame.extents), frame.extents)
        for name, frame in input_frames(built).items()
    ]
    extents = output_extents(built)
    buffers = [(f, each) for f in subject.untraced.outputs() for each in f.output_buffers()]
    for place, (output, buffer) in enumerate(buffers):
        asked = [0] * output.dimensions(), extents[output.name()]
        wanted.append(Wanted(buffer.parameter(), *(enlarged or {}).get(place, asked)))
    return [*legal_layouts(subject, wanted).values()]


def guessed_values(built: Built) -> Scope:
    """The values of a run, with a guess at each Buffer that is not yet made."""
    return values_of(built.subject, planned_layouts(built))


def legal_layouts(subject: Subject, wanted: Sequence[Wanted]) -> dict[str, BufferNote]:
    """Those of the wanted Buffers, and of the inputs that have theirs already."""
    layouts = {each.name: each for each in layouts_of(subject, [])}
    for parameter, mins, extents in wanted:
        layouts[parameter.name()] = BufferNote(parameter.name(), [*mins], [*extents], [])
    # One Buffer's constraints may name another, so each round settles one more link of a chain.
    for _ in range(len(wanted) + 1):
        before = dict(layouts)
        for each in wanted:
            layouts[each.parameter.name()] = _legal(each, values_of(subject, layouts.values()))
        if layouts == before:
            break
    return layouts


def _legal(wanted: Wanted, values: Scope) -> BufferNote:
    """A dense layout, but for what the constraints change."""
    buffer, known = wanted.parameter.name(), dict(values)

    def constraint(part: str, axis: int) -> str:
        expression = getattr(wanted.parameter, f"{part}_constraint")(axis)
        return text_of(expression) if expression.defined() else ""

    def settle(part: str, axis: int, least: int) -> int:
        name = f"{buffer}.{part}.{axis}"
        value = _allowed(constraint(part, axis), name, least, known)
        known[name] = partial(int, value)
        return value

    def is_free(axis: int) -> bool:
        stride = constraint("stride", axis)
        return not stride or f"{buffer}.stride." in stride

    axes = range(len(wanted.extents))
    mins = [settle("min", axis, wanted.mins[axis]) for axis in axes]
    extents = [settle("extent", axis, wanted.extents[axis]) for axis in axes]
    strides, dense = [0] * len(axes), 1
    for axis in sorted(axes, key=is_free):  # Free dimensions go outside the others.
        strides[axis] = settle("stride", axis, dense)
        dense = max(dense, strides[axis] * extents[axis])
    return BufferNote(buffer, mins, extents, strides)


def _allowed(constraint: str, name: str, wanted: int, known: Scope) -> int:
    """A constraint such as `stride / 64 * 64` allows many values. Take the next of those."""
    if not constraint:
        return wanted
    tried = np.arange(wanted, wanted + _MOST_ROUNDING)
    try:
        demanded = evaluate(constraint, {**known, name: lambda: tried})
    except Undecidable:
        return wanted
    return int(tried[np.argmax(demanded == tried)] if np.ndim(demanded) else demanded)


def layouts_of(subject: Subject, outputs: Outputs) -> list[BufferNote]:
    """Those of the Buffers that are made, each under Halide's name for it."""
    funcs = {func.name: func for func in subject.pipeline.funcs}
    names = [name for each in subject.pipeline.output_names for name in funcs[each].output_buffers]
    buffers = {name: each.buffer() for name, each in subject.inputs.items() if each.is_buffer()}
    buffers |= {name: buffer for name, (_, buffer) in zip(names, outputs, strict=False)}
    layouts = [layout_of(each, name) for name, each in buffers.items() if each.defined()]
    for embedded in subject.pipeline.buffers:
        parts = ([getattr(d, part) for d in embedded.dims] for part in ("min", "extent", "stride"))
        layouts.append(BufferNote(embedded.name, *parts))
    return layouts


def layout_of(buffer: hl.Buffer, name: str = "") -> BufferNote:
    dims = [buffer.dim(axis) for axis in range(buffer.dimensions())]
    return BufferNote(
        name, [d.min() for d in dims], [d.extent() for d in dims], [d.stride() for d in dims]
    )


def values_of(subject: Subject, layouts: Iterable[BufferNote]) -> Scope:
    """The run's scalars and layouts, by the names that Halide's expressions have for them."""
    scalars = {name: each for name, each in subject.inputs.items() if not each.is_buffer()}
    values = {name: partial(scalar_value, each) for name, each in scalars.items()}
    for each in layouts:
        parts = {"min": each.mins, "extent": each.extents, "stride": each.strides}
        for part, numbers in parts.items():
            values |= {f"{each.name}.{part}.{at}": partial(int, n) for at, n in enumerate(numbers)}
    return values
