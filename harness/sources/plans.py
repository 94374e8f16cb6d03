"""Gives a built pipeline a schedule that an autoscheduler or a search has made."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import halide as hl
import msgspec

from harness.compiler.nodes import blank_pipeline
from harness.compiler.schema import decode, encode
from harness.compiler.targets import with_gpu
from harness.errors import BadInput, PipelineFailed
from harness.files import cache_folder, digest, file_digest, mark_used, prune_cache, write_file
from harness.schedule.code import as_code
from harness.schedule.directives import LEVEL_VERBS, LOOP_VERBS, Directive, Nest, Plan, Var, tail
from harness.schedule.listing import tied_by_name
from harness.sources.building import Built
from harness.sources.layouts import planned_layouts
from harness.sources.shapes import output_extents
from harness.subject.portable import pack
from harness.subject.schedule_reading import read_nests, read_schedule
from harness.subject.scheduling import called_by_definitions, stripped, with_schedule
from harness.subject.subject import Subject

# Fixed, so that the schedule is the same on every machine. It matches the simulated workers.
_CORES = "4"
_SCHEDULING = {
    *("split", "fuse", "rename", "reorder", "specialize"),
    *(*LEVEL_VERBS["compute"], *LOOP_VERBS.values()),
}
"""An autoscheduler cannot build on these. Bounds and wrappers alone are left for it to see."""
_KEPT_SEARCHES = 64
_Found = tuple[str, bytes]
"""The code that an autoscheduler wrote, and the pipeline as it left it."""
_SWITCH = re.compile("HL_(?!WINDOWS_TMP_DIR)")
_GUARD = tail("GuardWithIf")
_RFACTOR = re.compile(
    r"((?: +\.split\(.*\n)+);\n(\S+) = (\S+)\.update\((\d+)\)\n +\.rfactor\((.*)\)"
)


def outline_of(subject: Subject) -> tuple[Nest, ...]:
    """The algorithm's inputs and stages, in an order that no name has a part in."""
    pipeline = subject.pipeline
    order = [pipeline.func_names[index] for index in called_by_definitions(pipeline)]
    nests = [nest for nest in read_nests(pipeline) if nest.func in order]
    inputs = (Nest(func.name, 0, ()) for func in subject.funcs if func.role == "input")
    return *sorted(nests, key=lambda nest: order.index(nest.func)), *inputs


def with_plan(built: Built, plan: Plan) -> Built:
    outline = outline_of(built.subject)
    if plan.directives and len(outline) != len(plan.outline):
        raise PipelineFailed("At this size the pipeline has other Funcs than its schedule is for.")
    schedule = plan.carried_to(outline)
    for name in built.names.funcs.values() if built.names.language == "python" else ():
        # A schedule function asks for it so, and a loop's variable names only its last Func.
        name.variable = name.shown if name.shown in built.offered else name.variable
    funcs = {built.names.func(each, at_top=True): each for each in built.names.funcs}
    return replace(
        built,
        subject=with_schedule(built.subject, schedule, built.target),
        listing=tied_by_name(as_code(schedule, built.names), funcs),
    )


def fused_splits(plan: Plan) -> list[Directive]:
    """They have no extent along any one axis, so only a smaller size tells that one is too wide."""
    fused, found = set(), []
    for each in plan.directives:
        if each.verb == "fuse":
            fused.add((each.func, each.args[2]))
        elif each.verb == "split" and (each.func, each.args[0]) in fused:
            found.append(each)
    return found


def fitted_to(plan: Plan, size: Sequence[int]) -> Plan:
    """So that it runs at a size that is smaller than its splits.

    Those get guards, but a fused loop gets smaller tasks: Halide's bounds ignore a guard there.
    A guard may leave a producer's loop no constant extent, so only the inner loops of splits stay
    unrolled. The others run in the same order without it.
    """
    inner = {(each.func, each.args[2]) for each in plan.directives if each.verb == "split"}
    parallel = {(each.func, each.args[0]) for each in plan.directives if each.verb == "parallel"}
    into_tasks = [each for each in fused_splits(plan) if (each.func, each.args[1]) in parallel]

    def fitted(split: Directive) -> Directive:
        *loops, factor, how = split.args
        if split in into_tasks and isinstance(factor, int):
            factor = min(max(factor * math.prod(size) // math.prod(plan.size), 1), factor)
        else:
            how = _GUARD
        return msgspec.structs.replace(split, args=(*loops, factor, how))

    kept = (d for d in plan.directives if d.verb != "unroll" or (d.func, d.args[0]) in inner)
    directives = tuple(fitted(each) if each.verb == "split" else each for each in kept)
    return Plan(directives, plan.outline, plan.size)


def autoschedule(built: Built, name: str, settings: dict[str, str] | None = None) -> Plan:
    """Have one of the autoschedulers in Halide's wheel schedule a pipeline for its size."""
    plugins = list(Path(hl.install_dir()).glob(f"*/*autoschedule_{name.lower()}.*"))
    if not plugins:
        raise PipelineFailed(f"This build of Halide has no {name} autoscheduler.")
    hl.load_plugin(str(plugins[0]))

    written = built.subject
    is_scheduled = any(each.verb in _SCHEDULING for each in read_schedule(written.pipeline))
    pipeline = written.load((stripped(written) if is_scheduled else written).pipeline)
    for output in (each for each in pipeline.outputs() if each.dimensions()):
        output.set_estimates([hl.Range(0, e) for e in output_extents(built)[output.name()]])
    layouts = {each.name: each for each in planned_layouts(built)}
    for buffer, parameter in written.inputs.items():
        if not parameter.is_buffer():
            parameter.set_estimate(parameter.scalar_expr())
        for axis in range(parameter.dimensions()):
            parameter.set_min_constraint_estimate(axis, layouts[buffer].mins[axis])
            parameter.set_extent_constraint_estimate(axis, layouts[buffer].extents[axis])

    # Anderson2021 schedules for nothing but a GPU.
    target = with_gpu(built.target) if name == "Anderson2021" else built.target
    params = hl.AutoschedulerParams(name, {"parallelism": _CORES} if settings is None else settings)

    def search() -> _Found:
        source = pipeline.apply_autoscheduler(target, params).schedule_source
        return source, encode(decode(hl.serialize_pipeline(pipeline)).replace(buffers=[]))

    # Names are part of the key, since they break an autoscheduler's ties.
    given = pack(pipeline, encode(blank_pipeline()))
    switches = sorted(each for each in os.environ.items() if _SWITCH.match(each[0]))
    conditions = repr([given.facts, str(target), params.extra, switches, file_digest(plugins[0])])
    key = digest(given.pipeline, given.expressions, conditions)
    # A project's own settings may name a file of weights, which can change.
    source, scheduled = search() if settings else _remembered(key, search)
    schedule = (*_rfactors(source), *read_schedule(decode(scheduled)))
    return Plan(schedule, outline_of(written), built.size)


def _remembered(key: str, search: Callable[[], _Found]) -> _Found:
    """A search can take minutes, and editing one's own schedule does not change its result."""
    if not (folder := cache_folder("autoscheduled")):
        return search()
    file = folder / f"{key}.msgpack"
    try:
        found = msgspec.msgpack.decode(file.read_bytes(), type=_Found)
    except (OSError, msgspec.DecodeError):
        found = search()
        with suppress(BadInput):  # As on a full disk.
            write_file(file, msgspec.msgpack.encode(found))
    mark_used(file)
    prune_cache(folder, file.suffix, _KEPT_SEARCHES)
    return found


def _rfactors(source: str) -> Iterator[Directive]:
    """Li2018's. They change the definitions, so only the code that it writes tells of them."""
    for splits, made, func, update, pairs in _RFACTOR.findall(source):
        stage = int(update) + 1
        for *loops, factor, _ in (each.split(",") for each in re.findall(r"\((.*)\)", splits)):
            old, outer, inner = (Var(loop, True) for loop in loops)
            yield Directive(func, "split", (old, outer, inner, int(factor), _GUARD), stage)
        names = enumerate(re.findall(r"[^{},]+", pairs))
        kept = tuple(Var(name, reduces=not at % 2) for at, name in names)
        yield Directive(func, "rfactor", kept, stage, makes=made)
