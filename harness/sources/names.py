"""Names the Funcs and Vars that the user did not. Halide numbers them in the order of their
making, so that any edit renames them.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import halide as hl
import msgspec

from harness.schedule.model import ScheduledFunc
from harness.schedule.names import plain_name, plain_names

_UNNAMED = re.compile(r"(f\d+|lambda_\d+)(?=$|_intm|_in_|_global_wrapper|_clone)")
_FEW_NAMESAKES = 2  # Up to here a number tells them apart well enough.
_UNNAMED_VAR = re.compile(r"\bv\d+\b")
_HELPERS = re.compile(
    r"sum|product|(arg)?m(ax|in)(imum)?|repeat_(edge|image)|mirror_(image|interior)|constant_exterior"
)


def label_funcs(funcs: Sequence[ScheduledFunc], variables: Mapping[str, Any]) -> None:
    """After its variable if it has one, and otherwise after the Func that it serves."""
    plain = {func.name: plain_name(func.name) for func in funcs}
    namesakes, labels = Counter(plain.values()), plain_names(plain)
    held = {
        name: variable if key is None else f"{variable}_{key}"
        for name, variable, key in held_funcs(variables)
        if key is not None or not _UNNAMED.match(variable)
    }
    steps = _repeated_steps(funcs, held)
    held = {name: each.replace("$", "_") for name, each in held.items() if name not in steps}
    taken = set(labels.values())
    served: dict[str, str] = {}
    for func in reversed(funcs):  # Consumers first.
        name = plain[func.name]
        unnamed = _UNNAMED.match(name)
        is_helper = func.name in steps or (bool(_HELPERS.fullmatch(name)) and namesakes[name] > 1)
        owner = served.get(func.name, "output")
        if func.role != "input" and (unnamed or is_helper):
            # With only a number added, it would pass for a second Func of its owner's name.
            serving = f"{owner}_{steps.get(func.name, name)}" if is_helper else f"for_{owner}"
            wanted = held.get(func.name) or (
                "output" if func.role == "output" and unnamed else serving
            )
            choices = (
                f"{wanted}_{number}" if number else wanted for number in range(len(funcs) + 1)
            )
            labels[func.name] = next(each for each in choices if each not in taken)
            taken.add(labels[func.name])
        func.label = labels[func.name] if labels[func.name] != name else ""
        for callee in func.callees:
            has_own_name = func.name in held or func.role == "output" or not (unnamed or is_helper)
            served.setdefault(callee, labels[func.name] if has_own_name else owner)


def _repeated_steps(funcs: Sequence[ScheduledFunc], held: Mapping[str, str]) -> dict[str, str]:
    """The Funcs of a helper that is called many times, each time for another Func, as a pyramid's
    `downsample` is. Each comes with the name that it shares.
    """
    stems = {
        func.name: plain_name(held.get(func.name, func.name))
        for func in funcs
        if func.role == "func" and bool(_UNNAMED.match(func.name)) == (func.name in held)
    }
    counts = Counter(stems.values())
    stems = {name: stem for name, stem in stems.items() if counts[stem] > _FEW_NAMESAKES}
    owners: dict[str, str] = {}
    for func in reversed(funcs):
        for callee in func.callees:
            owners.setdefault(
                callee, owners.get(func.name, "") if func.name in stems else func.name
            )
    served = Counter(stem for stem, _ in {(stem, owners.get(n)) for n, stem in stems.items()})
    return {name: stem for name, stem in stems.items() if served[stem] == counts[stem]}


def with_vars_named(
    funcs: Sequence[ScheduledFunc], loop_nest: str, variables: Mapping[str, Any]
) -> tuple[list[ScheduledFunc], str]:
    """Call each unnamed Var after its variable, unless a Func has another Var of that name."""
    held = ((each.name(), name) for name, each in variables.items() if isinstance(each, hl.Var))
    names = {var: name for var, name in held if _UNNAMED_VAR.fullmatch(var) and name.isascii()}
    if not names:
        return [*funcs], loop_nest
    for func in funcs:
        names.pop(func.name, None)
        loops = (loop.var for stage in func.all_stages for loop in stage.loops)
        own = {*func.args, *(part for loop in loops for part in loop.split("."))}
        for var in [var for var in own if names.get(var) in own]:
            del names[var]

    def named(text: str) -> str:
        return _UNNAMED_VAR.sub(lambda found: names.get(found[0], found[0]), text)

    encoded = named(msgspec.json.encode(funcs).decode())
    renamed = msgspec.json.decode(encoded, type=list[ScheduledFunc])
    for new, old in zip(renamed, funcs, strict=True):  # These are the user's own words.
        new.label, new.variable, new.lines = old.label, old.variable, old.lines
    return renamed, named(loop_nest)


def shown_names(funcs: Sequence[ScheduledFunc], variables: Mapping[str, Any]) -> dict[str, str]:
    """By Halide's name, the one that a trace's figures have."""
    label_funcs(funcs, variables)
    names = plain_names(func.name for func in funcs)
    return names | {func.name: func.label for func in funcs if func.label}


def held_funcs(variables: Mapping[str, Any]) -> Iterator[tuple[str, str, object]]:
    """Halide's name for each Func, its variable, and its key if that is a list or a dict.

    The variable that is declared first comes last, and so wins in a dict.
    """
    for name, value in reversed([*variables.items()]):
        if isinstance(value, hl.Func):
            yield value.name(), name, None
        elif isinstance(value, list | tuple | dict):
            members = value.items() if isinstance(value, dict) else enumerate(value)
            yield from ((f.name(), name, key) for key, f in members if isinstance(f, hl.Func))
