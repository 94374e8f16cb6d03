"""Reads the anatomy of an algorithm: its definitions, and the bounds that Halide gives them."""

from __future__ import annotations

import re

import halide as hl

from harness.compiler import nodes
from harness.compiler.expressions import Scope, Undecidable
from harness.compiler.schema import Node
from harness.compiler.tree import Allocate, For, func_and_element
from harness.compiler.walker import Place
from harness.schedule.anatomy import MOST_CHANNELS, Anatomy, Definition, Part
from harness.schedule.directives import Directive, Option
from harness.schedule.model import ScheduledFunc
from harness.schedule.names import Names, is_implicit
from harness.subject.portable import all_funcs
from harness.subject.reads import Reads
from harness.subject.schedule_reading import read_nests
from harness.subject.scheduling import stripped, with_schedule
from harness.subject.subject import Subject

_TYPES = ("int", "uint", "float", "uint", "bfloat")


def read_anatomy(subject: Subject, names: Names, target: hl.Target, scope: Scope) -> Anatomy:
    """`scope` has the scalars and the Buffers' layouts of the run that it is for."""
    subject = stripped(subject)
    funcs = {func.name: func for func in subject.funcs}
    extents, unbounded = _bounds(subject, target, scope)
    nests = {(nest.func, nest.stage): nest.loops for nest in read_nests(subject.pipeline)}
    written = {func.name: func for func in subject.pipeline.funcs}
    copies = {func.name(): func for func in all_funcs(subject.load(subject.pipeline))}

    def definition(func: ScheduledFunc, number: int, node: Node) -> Definition:
        found, loops = Reads(node), nests[func.name, number]
        # The model's calls skip the Funcs that Halide reads an input through.
        pairs = zip(found.reads, func.stages[number].calls, strict=False)
        is_undefined = all(each.kind == "Call" and each.name == "undef" for each in node.values)
        return Definition(
            () if is_undefined else loops,
            found.writes,
            tuple(dict.fromkeys(read._replace(func=call.func) for read, call in pairs)),
            found.operations,
            {v.name: extents.get(f"{func.name}.s{number}.{v.name}", 1) for v in loops if v.reduces},
            is_associative=number > 0 and _can_be_factored(copies[func.name].update(number - 1)),
        )

    def part(func: ScheduledFunc) -> Part:
        node = written.get(func.name)
        buffer = node.output_buffers[0] if node else func.name
        count = len(func.args) or sum(key.startswith(f"{buffer}.extent.") for key in scope)
        args = func.args or [f"_{axis}" for axis in range(count)]
        sizes = [extents.get(f"{func.name}.{axis}", 1) for axis in range(count)]
        dense, order = 0, [0]
        if func.role != "func":
            sizes = [scope[f"{buffer}.extent.{axis}"]() for axis in range(count)]
            order = sorted(range(count), key=lambda at: abs(scope[f"{buffer}.stride.{at}"]()))
            dense = next((axis for axis in order if sizes[axis] > MOST_CHANNELS), 0)
        code, bits = min(func.types, key=lambda each: each[1])
        stages = enumerate(nodes.definitions(node) if node else ())
        is_extern = func.extern or any(f.extern and func.name in f.callees for f in funcs.values())
        return Part(
            func.name,
            func.role,
            f"{_TYPES[code]}{max(bits, 8)}",
            max(bits // 8, 1),
            dict(zip(args, sizes, strict=True)),
            tuple(definition(func, *each) for each in stages),
            dense,
            "root" if is_extern or func.embedded else "inline" if func.name in unbounded else "",
            is_interleaved=order[:1] != [dense],
            point_bytes=sum(max(bits // 8, 1) for _, bits in func.types),
        )

    loops = {var.name for each in nests.values() for var in each}
    rvars = (r for f in written.values() for update in f.updates for r in update.schedule.rvars)
    vector_bytes = target.natural_vector_size(hl.Float(32)) * 4
    return Anatomy(
        {name: part(func) for name, func in funcs.items()},
        vector_bytes,
        32 if vector_bytes > 32 or target.arch == hl.TargetArch.ARM else 16,
        {v: "xyzw"[int(v[1:]) % 4] if is_implicit(v) else names.shown_var(v) for v in loops},
        frozenset(each.var for each in rvars if each.extent.constant),
    )


def _can_be_factored(update: hl.Stage) -> bool:
    """Asking changes the update, so it must be a copy's."""
    try:
        update.rfactor([])
    except hl.HalideError:
        return False
    return True


def _bounds(subject: Subject, target: hl.Target, scope: Scope) -> tuple[dict[str, int], set[str]]:
    """With all at the root: the extent of each loop, and of each Func's dimensions as `f.0`.
    Also the Funcs that cannot be stored, since Halide finds no bounds for them.
    """
    stored = {func.name for func in subject.funcs if func.role == "func"}
    unbounded: set[str] = set()
    whole = [
        Directive(nest.func, "never_partition_all", stage=nest.stage)
        for nest in read_nests(subject.pipeline)
        if any(nest.func == func.name for func in subject.funcs)
    ]
    while True:
        schedule = [d for d in whole if d.func not in unbounded]
        for name in sorted(stored - unbounded):
            schedule.append(Directive(name, "compute_root"))
            schedule.append(Directive(name, "store_in", (Option("MemoryType", "Heap"),)))
        try:
            large = target.with_feature(hl.TargetFeature.LargeBuffers)
            lowered = with_schedule(subject, schedule, target).lowered(large)
            break
        except hl.HalideError as error:
            named = [
                word for word in re.findall(r"[\w$]+", str(error)) if word in stored - unbounded
            ]
            if not named:
                raise
            unbounded.add(named[-1])  # Halide names the caller first.
    extents: dict[str, int] = {}
    for statement, place in Place.start(scope).walk(lowered.root):
        found = {}
        if isinstance(statement, For):
            found = {statement.name.removesuffix(".rebased"): statement.extent}
        elif isinstance(statement, Allocate) and (owner := func_and_element(statement.name)):
            found = {f"{owner[0]}.{axis}": each for axis, each in enumerate(statement.extents)}
        for name, extent in found.items():
            try:
                extents[name] = max(place.most(place.values.of(extent)), 1)
            except Undecidable:
                extents[name] = 1
    return extents, unbounded
