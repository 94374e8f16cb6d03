"""Makes the Buffers that a built pipeline runs on, and reads its outputs from them."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from typing import Any

import halide as hl
import numpy as np

from harness import wording
from harness.errors import BadInput, PipelineFailed
from harness.schedule.names import plain_name
from harness.sources.building import Built
from harness.sources.layouts import Outputs, Wanted, layout_of, legal_layouts
from harness.sources.shapes import input_frames, output_extents
from harness.spec.buffers import numbers_of
from harness.spec.images import Frame
from harness.subject.portable import laid_out, unpack_buffer
from harness.subject.subject import output_parameters
from harness.trace.notes import BufferNote


def bind_buffers(built: Built, pipeline: hl.Pipeline, target: hl.Target) -> Outputs:
    """Fill the unbound inputs, and make the outputs' Buffers."""
    owners = [output for output in pipeline.outputs() for _ in output.types()]
    if built.given_outputs:
        pipeline.compile_jit(target)
        return [*zip(owners, map(unpack_buffer, built.given_outputs), strict=False)]
    frames = input_frames(built)
    layouts = legal_layouts(built.subject, [*_ask_halide(built, pipeline, target, frames)])
    for name, frame in frames.items():
        parameter = built.subject.inputs[name]
        _check_input(built, parameter, frame, layouts[name].extents)
        parameter.set_buffer(_made(parameter, layouts[name]))
        built.supply.fill(plain_name(name), parameter.buffer(), frame)
    built.supply.check_all_used()
    outputs = []
    for owner, (name, parameter) in zip(owners, output_parameters(pipeline).items(), strict=True):
        check_output(built, owner.name(), layouts[name])
        outputs.append((owner, buffer := _made(parameter, layouts[name])))
        with numbers_of(buffer) as numbers:
            numbers[...] = 0  # A pure definition of `undef` starts from what is there.
    return outputs


def _ask_halide(
    built: Built, pipeline: hl.Pipeline, target: hl.Target, frames: dict[str, Frame]
) -> Iterator[Wanted]:
    """A bounds query says what the schedule needs of each input, and may enlarge an output. Its
    strides are of no use: it leaves free ones as if planar, and rounds others down.
    """
    inputs, outputs = built.subject.inputs, output_parameters(pipeline).values()
    for name, frame in frames.items():
        inputs[name].set_buffer(hl.Buffer.make_bounds_query(inputs[name].type(), frame.extents))
    queries = [
        hl.Buffer.make_bounds_query(each.type(), output_extents(built)[output.name()])
        for output in pipeline.outputs()
        for each in output.output_buffers()
    ]
    pipeline.realize(queries, target)
    for name, frame in frames.items():
        needed = layout_of(inputs[name].buffer())
        regions = zip(needed.mins, needed.extents, frame.extents, strict=True)
        # Under a boundary condition, an input's size is part of the result: keep it as offered.
        if all(0 <= low <= most - extent for low, extent, most in regions):
            built.supply.check_size(f"The input {name}", frame.extents)
            yield Wanted(inputs[name], [0] * len(frame.extents), frame.extents)
        else:
            built.supply.check_size(f"The region needed of {name}", needed.extents)
            yield Wanted(inputs[name], needed.mins, needed.extents)
    for parameter, needed in zip(outputs, map(layout_of, queries), strict=True):
        yield Wanted(parameter, needed.mins, needed.extents)


def _made(parameter: hl.Parameter, layout: BufferNote) -> hl.Buffer:
    alignment = parameter.host_alignment()
    return laid_out(parameter.type(), layout.mins, layout.extents, layout.strides, alignment)


def _check_input(built: Built, parameter: hl.Parameter, frame: Frame, needed: list[int]) -> None:
    """A shape that the user chose may lack a stencil's margin, and no more."""
    name, given = plain_name(parameter.name()), frame.extents
    if frame.guessed:
        built.remarks.append(
            f"Nothing says how large {name} is, so it is {wording.shape(needed)}. "
            f"Set that with --input-size {name}=SIZE."
        )
    if frame.least is None:
        return
    facts = (
        f"{name} is given as {wording.shape(given)}, and the size "
        f"{wording.shape(built.size)} needs {wording.shape(needed)}."
    )
    for axis, extent in enumerate(given):
        is_cut = extent > needed[axis] and parameter.extent_constraint(axis).defined()
        if is_cut or extent < min(needed[axis], frame.least[axis]):
            raise BadInput(f"{facts} An array is never scaled: change it, or give another size.")
    if any(map(operator.lt, given, needed)):
        built.remarks.append(f"{facts} Its edges are repeated to fill the rest.")


def check_output(built: Built, func: str, layout: BufferNote) -> None:
    """The schedule may make it larger than was asked for, with a remark, and never smaller."""
    mins, extents = layout.mins, layout.extents
    name, asked = plain_name(func), output_extents(built)[func]
    built.supply.check_size(f"The output {name}", extents)
    if any(map(operator.lt, extents, asked)):
        raise PipelineFailed(
            f"The schedule bounds {name} to {wording.shape(extents)}, so it cannot give "
            f"{wording.shape(asked)}. --size sets the size."
        )
    start = f" starting at {wording.point('', mins)}" if any(mins) else ""
    verb = "enlarged" if math.prod(extents) > math.prod(asked) else "changed"
    remark = (
        f"Halide {verb} {name} from {wording.shape(asked)} to {wording.shape(extents)}"
        f"{start} to fit the schedule. The figures are of all that it computed."
    )
    if (extents != asked or start) and remark not in built.remarks:
        built.remarks.append(remark)


def output_arrays(built: Built, buffers: Outputs) -> dict[str, Any]:
    """The outputs at the size that was asked for, in numpy's order of axes."""
    arrays, sizes = {}, output_extents(built)
    for output in built.subject.untraced.outputs():
        elements = [buffer for owner, buffer in buffers if owner.name() == output.name()]
        for element, buffer in enumerate(elements):
            window = [
                slice(max(-low, 0), max(-low, 0) + extent)
                for low, extent in zip(layout_of(buffer).mins, sizes[output.name()], strict=False)
            ]
            name = built.names.shown(output.name()) + (f".{element}" if len(elements) > 1 else "")
            with numbers_of(buffer) as numbers:
                arrays[name] = np.array(numbers[tuple(window[::-1])], order="C")
    return arrays


def mostly_nan(built: Built, outputs: Outputs) -> Iterator[str]:
    """A remark on each such output of a run."""
    for name, values in output_arrays(built, outputs).items():
        if values.dtype.kind == "f" and (share := np.isnan(values).mean()) > 0.5:
            yield (
                f"{wording.percent(share)} of {name} is NaN. If the inputs are the cause, give "
                "others with --input, --input-size or --param."
            )
