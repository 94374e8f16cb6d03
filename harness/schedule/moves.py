"""The moves that change which Funcs there are: inlining, `rfactor` and staging.

Each adds its directives to a schedule, and updates the anatomy for the moves that follow.
`loop_nests.py` has the moves on loops, and `design.py` puts all of them together.
"""

from __future__ import annotations

from dataclasses import replace

from harness.schedule.anatomy import Anatomy, Definition, Part, Read, Subscript
from harness.schedule.directives import Directive, Factor, Var
from harness.schedule.editing import Calls


def inline(anatomy: Anatomy, func: str) -> None:
    """It takes no directive. A reduction is then built afresh at each use."""
    part = anatomy.parts[func]
    domain = {f"{func}.{var}": n for stage in part.stages for var, n in stage.domain.items()}
    inner = {var.removeprefix(f"{func}."): Subscript.of(var) for var in domain}

    def pasted(stage: Definition) -> Definition:
        uses = [read for read in stage.reads if read.func == func]
        reads = [read for read in stage.reads if read.func != func]
        for use in uses:
            values = inner | dict(zip(part.args, use.at, strict=True))
            reads += [
                Read(name, tuple(each.at(values) for each in at), times * own.terms * use.times)
                for own in part.stages
                for name, at, times in own.reads
                if name != func
            ]
        each_use = sum(own.operations * own.terms for own in part.stages)
        return replace(
            stage,
            reads=tuple(dict.fromkeys(reads)),  # Halide merges equal ones.
            operations=stage.operations + each_use * sum(use.times for use in uses),
            domain={**stage.domain, **domain},
        )

    for name in {reader.name for reader, *_ in anatomy.readers(func)}:
        reader = anatomy.parts[name]
        anatomy.parts[name] = replace(reader, stages=tuple(map(pasted, reader.stages)))
    del anatomy.parts[func]


def rfactor(
    schedule: list[Directive],
    anatomy: Anatomy,
    func: str,
    number: int,
    lanes: tuple[Factor, int] | None = None,
    chunk: int = 0,
) -> None:
    """Give an update partial results: one for each of some `lanes` of its innermost RVar, and one
    for each `chunk` of its outermost. With neither, the new Func can be kept in registers.
    """
    part, calls = anatomy.parts[func], Calls(schedule, func, number)
    stage = part.stages[number]
    rvars, domain = stage.rvars, dict(stage.domain)
    kept: dict[Var, Var] = {}
    reads, writes = stage.reads, stage.writes

    def split(at: int, factor: Factor, size: int, keep_inner: bool) -> None:
        nonlocal reads, writes
        old = rvars[at]
        outer, inner = (calls.new_var(f"r{'xy'[not keep_inner]}{end}", True) for end in "oi")
        calls.split(old, outer, inner, factor)
        domain[outer.name], domain[inner.name] = -(-domain[old.name] // size), size
        taken, rvars[at] = (inner, outer) if keep_inner else (outer, inner)
        new = kept[taken] = Var(_unused("lane" if keep_inner else "chunk", part))
        sides = (rvars[at], new) if keep_inner else (new, rvars[at])
        whole = Subscript(frozenset({(sides[0].name, float(size)), (sides[1].name, 1.0)}))
        writes = tuple(each.at({old.name: whole}) for each in writes)
        reads = tuple(r._replace(at=tuple(s.at({old.name: whole}) for s in r.at)) for r in reads)

    if chunk:
        split(-1, chunk, chunk, keep_inner=False)
    if lanes:
        split(0, *lanes, keep_inner=True)
    kept = dict(reversed(kept.items()))
    name = calls.rfactor(*kept.items()).func
    extents = {**part.extents, **{var.name: domain[rvar.name] for rvar, var in kept.items()}}
    point = tuple(map(Subscript.of, extents))
    writes += point[len(writes) :]
    pure = tuple(Var(var) for var in extents)
    loops = (*rvars, *kept.values(), *map(Var, stage.pure))
    reads = tuple(Read(name, writes) if read.func == func else read for read in reads)
    stages = (
        Definition(pure, point, (), 0),
        replace(stage, loops=loops, writes=writes, reads=reads, domain=domain),
    )
    made = [var.name for var in kept.values()]
    new = replace(part, name=name, role="func", extents=extents, stages=stages)
    if chunk:
        new = replace(new, pinned="tasks", tasks=made[-1], across=next(iter(part.args), ""))
    if lanes:
        new = replace(new, dense=len(part.extents), across=made[0])
    _insert(anatomy, new, func)

    own = point[: len(part.extents)]
    partial = Read(name, (*own, *(Subscript.of(rvar.name) for rvar in kept)))
    reads = Read(func, own), partial
    merge = Definition((*kept, *pure[: len(own)]), own, reads, 1, domain, bool(lanes))
    merging = tuple(merge if each is stage else each for each in part.stages)
    anatomy.parts[func] = replace(part, stages=merging)


def stage_copy(schedule: list[Directive], anatomy: Anatomy, source: str) -> None:
    """Have all Funcs read an input through a copy, which can have its own layout and level."""
    part = anatomy.parts[source]
    name = Calls(schedule, source).wrapper().func
    readers = [reader for reader, *_ in anatomy.readers(source)]
    for reader in readers:
        stages = tuple(
            replace(
                stage,
                reads=tuple(r._replace(func=name) if r.func == source else r for r in stage.reads),
            )
            for stage in reader.stages
        )
        anatomy.parts[reader.name] = replace(reader, stages=stages)
    point = tuple(map(Subscript.of, part.extents))
    copy = Definition(tuple(map(Var, part.extents)), point, (Read(source, point),), 0)
    _insert(
        anatomy,
        replace(part, name=name, role="func", stages=(copy,), is_interleaved=False),
        readers[0].name,
    )


def _insert(anatomy: Anatomy, part: Part, before: str) -> None:
    parts = [*anatomy.parts.values()]
    parts.insert([*anatomy.parts].index(before), part)
    anatomy.parts = {each.name: each for each in parts}


def _unused(name: str, part: Part) -> str:
    return _unused(f"{name}_", part) if name in part.extents else name
