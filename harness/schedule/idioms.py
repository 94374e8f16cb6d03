"""Puts primitive directives in the order, and the short forms, in which an expert writes them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from harness.schedule.directives import (
    OUTERMOST,
    Argument,
    Directive,
    Expr,
    Func,
    Option,
    Var,
    loops_after,
    made_by,
    tail,
)


def in_writing_order(
    blank: Directive,
    bare: Sequence[Var],
    final: Sequence[Var],
    splits: Sequence[Directive],
    marks: Sequence[Directive],
) -> list[Directive]:
    """Directives that take a stage from its `bare` loops to its `final` ones.

    Halide keeps the splits in their order, but of the reorders only their result. So the splits
    are undone from the last, as tiles where they can be, until the order left needs a `reorder`.
    Each of the `marks`, such as `parallel`, follows the step that makes its loop.
    """
    steps: list[list[Directive]] = []
    order, waiting = [*final], [*splits]
    while order != (natural := loops_after(bare, waiting)):
        last = waiting[-2:]
        tiled = [made_by(each)[side] for side in (0, -1) for each in last]
        if _is_tile(last) and (before := _undone(order, tiled, [each.vars[0] for each in last])):
            steps.append([*last, replace(blank, verb="reorder", args=tuple(tiled))])
            del waiting[-2:]
        elif last and (before := _undone(order, made_by(last[-1]), _used_by(last[-1]))):
            steps.append([waiting.pop()])
        else:
            named = [
                v for v, was in zip(order, natural, strict=True) if v != was or not v.is_numbered
            ]
            steps.append([replace(blank, verb="reorder", args=tuple(named))])
            break
        order = before
    steps = [*([each] for each in waiting), *reversed(steps), []]
    for mark in marks:
        making = [step for step in steps if any(mark.args[0] in made_by(each) for each in step)]
        step = (making or steps)[-1]
        # It waits for a `reorder`, unless it is part of a short form such as `vectorize(x, 8)`.
        is_early = order != natural and step in steps[: len(waiting)]
        (steps[len(waiting)] if is_early and not step[0].vars[-1].is_numbered else step).append(
            mark
        )
    return [each for step in steps for each in step]


def _used_by(split: Directive) -> list[Var]:
    return split.vars[: 2 if split.verb == "fuse" else 1]


def _undone(order: list[Var], made: list[Var], old: list[Var]) -> list[Var] | None:
    """The order before a step, if the loops that it made are still side by side."""
    order = [*order, OUTERMOST]
    at = order.index(made[0])
    if order[at : at + len(made)] != made:
        return None
    return [*order[:at], *old, *order[at + len(made) :]][:-1]


def _is_tile(splits: Sequence[Directive]) -> bool:
    if [each.verb for each in splits] != ["split", "split"]:
        return False
    across, down = splits
    return set(across.vars).isdisjoint(down.vars)


def as_written(schedule: Sequence[Directive]) -> list[Directive]:
    """With `tile`, `gpu_tile`, `vectorize(x, 8)` and their like, and without default arguments."""
    uses = Counter(use for each in schedule for use in _uses(each))
    written: list[Directive] = []
    defaults = _default_tails(schedule)
    for directive, default in zip(schedule, defaults, strict=True):
        is_default = directive.verb == "split" and directive.args[4] in (default, tail("Auto"))
        written.append(replace(directive, args=directive.args[:4]) if is_default else directive)
        while short := _short_form(written, uses):
            length, verb, args = short
            written[-length:] = [replace(directive, verb=verb, args=args)]
    return written


def _uses(directive: Directive) -> list[tuple[str, Var]]:
    """Each loop that it names, with that loop's Func."""
    hosts = {directive.func, *(each.name for each in directive.args if isinstance(each, Func))}
    return [(host, var) for host in hosts for var in directive.vars]


def _short_form(
    written: Sequence[Directive], uses: Counter[tuple[str, Var]]
) -> tuple[int, str, tuple[Argument, ...]] | None:
    """How many of the last directives one call can stand for, and its verb and arguments."""
    last = written[-1]
    calls = [
        (each.verb, *each.args) if each.receiver == last.receiver else () for each in written[-4:]
    ]

    def is_hidden(var: object, times: int) -> bool:
        return isinstance(var, Var) and var.is_numbered and uses[last.func, var] == times

    match calls:
        case [
            *_,
            ("split", old, outer, inner, *rest),
            (("vectorize" | "unroll") as verb, loop),
        ] if old == outer and loop == inner and is_hidden(inner, 2):
            return 2, verb, (old, *rest)
        case [*_, ("split", old, outer, inner, *rest), ("parallel", loop)] if (
            old == outer == loop and is_hidden(inner, 1)
        ):
            return 2, "parallel", (old, *rest)
        case [
            *_,
            ("split", x, xo, xi, width, *how),
            ("split", y, yo, yi, height, *same),
            order,
        ] if how == same and order == ("reorder", xi, yi, xo, yo):
            outers = () if (xo, yo) == (x, y) else (xo, yo)
            return 3, "tile", (x, y, *outers, xi, yi, width, height, *how)
        case [*_, (("gpu_threads" | "gpu_blocks") as verb, *first), (again, Var() as loop)] if (
            verb == again and len(first) < 3 and isinstance(first[-1], Var)
        ):
            return 2, verb, (*first, loop)
        case [
            ("split", old, _, a, 1),
            ("gpu_threads", b),
            ("split", _, _, c, 1),
            ("gpu_blocks", d),
        ] if old == OUTERMOST and (a, c) == (b, d) and is_hidden(a, 2) and is_hidden(c, 2):
            return 4, "gpu_single_thread", ()
        case [*_, ("split" | "tile", *args), ("gpu_threads", *threads), ("gpu_blocks", *blocks)]:
            loops = written[-3].vars
            sides = 1 if written[-3].verb == "split" else 2
            if len(threads) == sides and [*blocks, *threads] == loops[-2 * sides :]:
                return 3, "gpu_tile", tuple(args[1:] if loops[0] == loops[1] else args)
    return None


def _default_tails(schedule: Sequence[Directive]) -> list[Option | None]:
    """For each split, the strategy that `Auto` stands for, unless only Halide can work it out."""
    # For each stage, its loops that lie inside a split, and the factor of any ShiftInwards above.
    stages: dict[object, tuple[set[Var], dict[Var, Argument]]] = {}
    defaults: list[Option | None] = []
    for each in schedule:
        inside, shifted = stages.setdefault(each.receiver, (set(), {}))
        default = None
        if each.verb in ("specialize", "rfactor"):
            conditions = (*each.branch, *(arg for arg in each.args if isinstance(arg, Expr)))
            copy = (each.makes, 1, ()) if each.makes else (each.func, each.stage, conditions)
            stages.setdefault(copy, ({*inside}, {**shifted}))
        elif made := made_by(each):
            old, above = each.vars[0], shifted.pop(each.vars[0], None)
            is_inside = not inside.isdisjoint(_used_by(each))
            inside.difference_update(made)
            inside.update(made if is_inside else made[:-1])
            shifted |= dict.fromkeys(made, above) if above and each.verb != "fuse" else {}
            if each.verb == "split":
                factor, how = each.args[3:]
                default = _default_tail(old, each.stage, is_inside, above, factor)
                if tail("ShiftInwards") == (default if how == tail("Auto") else how):
                    shifted.pop(made[0], None)
                    shifted[made[1]] = factor
        defaults.append(default)
    return defaults


def _default_tail(
    old: Var, stage: int, is_inside: bool, shifted_by: Argument | None, factor: Argument
) -> Option | None:
    """As `Stage::split` chooses it."""
    if stage:
        return tail("GuardWithIf" if old.reduces or is_inside else "RoundUp")
    if shifted_by is None:
        return tail("ShiftInwards")
    if isinstance(shifted_by, int) and isinstance(factor, int):
        return tail("RoundUp" if shifted_by >= factor else "ShiftInwards")
    return None
