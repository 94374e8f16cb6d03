"""Makes a pipeline from any source, and applies one schedule to it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import halide as hl

from harness import wording
from harness.compiler.lowered import Lowered
from harness.compiler.nodes import definitions
from harness.compiler.schema import Node
from harness.compiler.targets import with_gpu
from harness.errors import BadInput, unknown_name
from harness.schedule.calls import Observed
from harness.schedule.model import SourceLine
from harness.schedule.names import Names, input_of, plain_names
from harness.sources.defining import default_size, define, size_arguments, size_for
from harness.sources.names import UNNAMED, name_table
from harness.sources.parameters import extent_estimates
from harness.sources.places import remember_source, schedule_listing
from harness.sources.python_calls import Witness, keeping_frame, on_creation, watch_calls, wrap
from harness.spec.declare import Algorithm, Variant
from harness.spec.images import SUPPLY, Supply
from harness.spec.request import Frames, Request, Setup
from harness.subject.portable import PackedBuffer, PortablePipeline, all_funcs
from harness.subject.rewrites.devices import gpu_loops, without_hexagon
from harness.subject.scheduling import stripped
from harness.subject.subject import Subject, parameters_of
from harness.subject.unpacking import repacked

_NAMED = (hl.Func, hl.ImageParam, hl.Buffer, hl.Param, hl.RDom, hl.RVar, hl.Var, list, tuple, dict)


@dataclass(frozen=True, kw_only=True)
class Built:
    """A scheduled pipeline, and what to run it on."""

    subject: Subject
    size: tuple[int, ...]
    output_size: tuple[int, ...]
    frames: Frames
    """Its inputs have theirs only if the `Setup` gave them."""
    supply: Supply
    remarks: list[str]
    caption: str
    listing: list[SourceLine]
    """The schedule, as the picture shows it."""
    target: hl.Target
    """What the schedule is written for."""
    given_outputs: list[PackedBuffer]
    variables: dict[str, Any]
    """The user's, by name."""
    params: dict[str, Any]
    observed: Observed
    scalars: dict[str, hl.Param]
    own_size: tuple[int, ...] | None
    """The one that it declares."""
    size_is_named: bool
    takes_size: bool
    """Its definitions and constraints may depend on the size."""
    time_size: tuple[int, ...] | None
    offered: frozenset[str]
    """The names that a schedule function can ask for."""
    full_size: tuple[int, ...] | None = None
    """If we chose the size: what it was before any budget cut it."""

    @cached_property
    def names(self) -> Names:
        return name_table(self.subject, self.variables, self.observed)

    @property
    def gpu_target(self) -> hl.Target:
        apis = (loop.device_api for loop in gpu_loops(self.subject.pipeline))
        return with_gpu(self.target, apis)

    def lowered_for_gpu(self) -> Lowered | None:
        """A GPU schedule's real code. Halide refuses one here that its target cannot run."""
        subject = self.subject
        return subject.lower(subject.written, self.gpu_target) if subject.for_gpu else None

    def rewritten(self, pipeline: Node) -> Built:
        return replace(self, subject=Subject.of(self.subject.load(pipeline)))


def build(
    algorithm: Algorithm,
    variant: Variant,
    request: Request,
    setup: Setup,
    target: hl.Target,
    size: tuple[int, ...] | None,
    for_plan: bool = False,
) -> Built:
    """With no size, it is built for its own or for the default one. `for_plan` leaves out the
    schedule function, and lets a declared size grow to suit the schedule that is to come.
    """
    schedule = algorithm.schedules.get(variant.schedule)
    supply = Supply(
        {} if setup.samples == "noise" else request.inputs,
        request.limits.points,
        setup.samples,
        setup.aliases,
    )
    supply.refill(setup.filling)
    SUPPLY.set(supply)
    images: list[hl.ImageParam] = []
    on_creation(hl.ImageParam, lambda image, *_: images.append(image))
    witness = Witness()
    with watch_calls(witness.see):
        defined = define(algorithm, variant, request, target, size)
    pipeline, params = defined.pipeline, defined.params
    has_fixed_inputs = request.inputs or (supply.names and size_arguments(algorithm) == 0)
    may_grow = for_plan and size is None and not has_fixed_inputs
    named_size = size_for(algorithm.size, params) if size is None else size
    size, output_size = _sizes(algorithm, pipeline, named_size, params)
    supply.check_size("The size", output_size)
    # A schedule's `bound` sets estimates too, and must not change what is computed.
    buffers = (output.output_buffers()[0].parameter() for output in pipeline.outputs())
    shaped = setup.frames or Frames(outputs=tuple(map(extent_estimates, buffers)))

    variables = {n: each for n, each in defined.variables.items() if isinstance(each, _NAMED)}
    named = {name.replace("$", "_"): each for name, each in variables.items()}
    parameters = _offer_by_name(pipeline, images, named)
    scheduling = ExitStack()
    if variant.schedule in algorithm.afresh and not for_plan:
        pipeline, named = _unscheduled(pipeline, named, scheduling)
    observed, frame = defined.observed, defined.frame
    asked_for = {name: named[name] for name in variables if name in named}
    if for_plan and frame:  # It will be pasted into the user's module, as a schedule function.
        scopes = [asked_for, dict.fromkeys(named), frame.f_globals]  # A parameter hides a global.
        observed = witness.observed(observed, scopes, parameters)
    elif schedule and not for_plan:
        with scheduling, watch_calls(witness.see), keeping_frame(schedule) as frames:
            _apply(schedule, variant, named)
        scopes = [frames[0].f_locals, asked_for, frames[0].f_globals]
        observed = witness.observed(observed, scopes, parameters)
    elif frame:
        observed = witness.observed(observed, [frame.f_locals, frame.f_globals], {})
    subject = Subject.of(pipeline)
    if subject.written is not pipeline:  # Its own tracing came off, and its prefetches with it.
        subject = Subject.of(repacked(pipeline, subject.parameters))
    has_own_caption = algorithm.is_generator or (frame if for_plan else schedule)
    caption = variant.code.summary if has_own_caption else _default_caption(subject)
    remember_source(algorithm.code)
    remember_source(variant.code)
    packed = algorithm.packed or PortablePipeline(b"")
    return Built(
        subject=subject,
        size=size,
        output_size=output_size,
        frames=shaped,
        supply=supply,
        remarks=[*defined.remarks, *packed.remarks],
        caption=packed.caption or caption,
        listing=schedule_listing(observed.calls, subject.pipeline.func_names, variant),
        target=target,
        given_outputs=packed.outputs,
        variables=variables,
        params=params,
        observed=observed,
        scalars=defined.scalars,
        own_size=size_for(algorithm.size, params),
        size_is_named=named_size is not None and not may_grow,
        takes_size=size_arguments(algorithm) != 0,
        time_size=size_for(algorithm.time_size, params),
        offered=frozenset(named),
    )


def _offer_by_name(
    pipeline: hl.Pipeline, images: list[hl.ImageParam], named: dict[str, Any]
) -> dict[str, str]:
    """Add the Funcs and inputs to `named`. Returns the key of each that has the same one in every
    build, which a Func that Halide has numbered does not.
    """
    by_name = {each.name(): each for each in [*all_funcs(pipeline), *images]}
    hidden = {f"{image.name()}_im" for image in images}
    keys = {n: e.replace("$", "_") for n, e in plain_names(by_name.keys() - hidden).items()}
    named |= {key: by_name[name] for name, key in keys.items()}
    keys = {name: key for name, key in keys.items() if not UNNAMED.match(name)}
    for number, output in enumerate(pipeline.outputs()):
        key = f"output_{number}" if number else "output"
        if output.name() not in keys and key not in named:
            keys[output.name()], named[key] = key, output
    return keys


def on_the_host(built: Built, foreign: bool) -> Built:
    """Make a schedule that was written for another kind of machine run on this one."""
    if built.target.has_gpu_feature() and not built.subject.for_gpu:
        built.remarks.append("The target has a GPU, and the schedule does not use it.")
    if not foreign:
        return built
    built.remarks.append(
        f"The schedule is written for {built.target.to_string()}. It ran on another kind of "
        "machine, so it has no time."
    )
    return built.rewritten(without_hexagon(built.subject.pipeline))


def _unscheduled(
    pipeline: hl.Pipeline, named: dict[str, Any], scheduling: ExitStack
) -> tuple[hl.Pipeline, dict[str, Any]]:
    """A copy with no schedule, and the copy's Funcs in place of the named ones. It shares the
    inputs, whose wrappers go to the copy until `scheduling` is closed.
    """
    copy = stripped(Subject.of(pipeline)).written
    funcs = {input_of(func.name()): func for func in all_funcs(copy)}

    def copied(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: copied(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [*map(copied, value)]
        return funcs.get(value.name(), value) if isinstance(value, hl.Func) else value

    def wrapper_of(_: object, image: hl.ImageParam, *args: Any, **kwargs: Any) -> Any:
        return funcs[image.name()].in_(*args, **kwargs)

    scheduling.callback(wrap(hl.ImageParam, "in_", wrapper_of))
    return copy, copied(named)


def _sizes(
    algorithm: Algorithm,
    pipeline: hl.Pipeline,
    size: tuple[int, ...] | None,
    params: dict[str, Any],
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The size, and the output's. Where that is a single value, the size is the input's."""
    dimensions = max(output.dimensions() for output in pipeline.outputs())
    of_input = dimensions == 0 and size != () and size_arguments(algorithm) == 0
    if of_input:
        dimensions = _unbound_dimensions(pipeline)
    if size is None:
        size = default_size(algorithm, dimensions)
    if (output_size := size_for(algorithm.output_size, params, *size)) is not None:
        return size, output_size
    if (len(size), dimensions) == (2, 3) and not size_arguments(algorithm):
        size = (*size, 3)  # The channels of a colour picture go without saying.
    if len(size) != dimensions:
        measured = "input" if of_input and dimensions else "output"
        raise BadInput(
            f"The {measured} of {algorithm.name} has {wording.plural(dimensions, 'dimension')}, "
            f"and the size {wording.shape(size)} has {len(size)}."
        )
    return size, () if of_input else size


def _unbound_dimensions(pipeline: hl.Pipeline) -> int:
    """The most that an input has, of those that we make."""
    parameters = parameters_of(pipeline).values()
    unbound = (each for each in parameters if each.is_buffer() and not each.buffer().defined())
    return max((each.dimensions() for each in unbound), default=0)


def _default_caption(subject: Subject) -> str:
    """For a pipeline with no schedule function, which may still have scheduled itself."""
    funcs = subject.pipeline.funcs
    if any(each.schedule.touched for func in funcs for each in definitions(func)) or any(
        func.compute_at for func in subject.funcs if func.role == "func"
    ):
        return "As the pipeline schedules itself."
    stored = any(func.role == "func" and not func.inlined for func in subject.funcs)
    return "Halide's default schedule" + ("." if stored else ": everything inlined.")


def _apply(schedule: Callable[..., Any], variant: Variant, named: dict[str, Any]) -> None:
    arguments = {}
    for name, parameter in inspect.signature(schedule).parameters.items():
        if name in variant.params:
            arguments[name] = variant.params[name]
        elif name in named:
            arguments[name] = named[name]
        elif parameter.kind is parameter.VAR_KEYWORD:
            arguments |= named
        elif parameter.default is parameter.empty:
            error = unknown_name("Func or input", name, sorted(named))
            raise BadInput(
                f"{variant.code.file}:{variant.code.line}: in {variant.schedule}: {error}"
            )
    schedule(**arguments)
