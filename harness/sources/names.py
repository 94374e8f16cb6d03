"""Fills the table of names. Halide numbers unnamed Funcs and Vars in the order of their making, so
that any edit renames them. They are shown under names that last.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import halide as hl

from harness.compiler import nodes
from harness.schedule.calls import Observed, Spelling
from harness.schedule.model import ScheduledFunc
from harness.schedule.names import (
    Name,
    Names,
    input_of,
    is_numbered,
    plain_name,
    plain_names,
    written_var,
)
from harness.subject.portable import all_funcs
from harness.subject.subject import Subject

UNNAMED = re.compile(r"(f\d+|lambda_\d+)(?=$|_intm|_in_|_global_wrapper|_clone)")
_FEW_NAMESAKES = 2  # Up to here a number tells them apart well enough.
_HELPERS = re.compile(
    r"sum|product|(arg)?m(ax|in)(imum)?|repeat_(edge|image)|mirror_(image|interior)|constant_exterior"
)


def name_table(subject: Subject, variables: Mapping[str, Any], observed: Observed) -> Names:
    names = Names("cpp" if observed.in_cpp else "python")
    by_user = {call.func for call in observed.calls}
    # Scalars are never shown, and nor is a Func that a clone has replaced.
    funcs = (name for name in subject.pipeline.func_names if input_of(name) == name)
    unshown = {name: name for name in (*subject.parameters, *funcs)}
    for name, shown in (unshown | _shown_names(subject.funcs, variables, observed)).items():
        parameter = observed.parameters.get(name, "")
        is_users = name in by_user or name in subject.parameters
        variable = observed.funcs.get(name, Spelling(parameter if is_users else ""))
        names.funcs[name] = Name(shown, *variable, reached=parameter)
    _reach_funcs(names, subject, bool(by_user))
    _name_vars(names, subject, observed)
    return names


def _reach_funcs(names: Names, subject: Subject, was_seen: bool) -> None:
    """A wrapper is reached through the Func that it wraps, and any other through the pipeline."""
    pipeline = subject.pipeline
    prefix, verb = ("", "in") if names.language == "cpp" else ("hl.", "in_")
    wrapped = {
        pipeline.func_names[each.func_index]: (func.name, each.caller)
        for func in pipeline.funcs
        for each in func.schedule.wrappers
    }
    order = [func.name() for func in all_funcs(subject.written)] if was_seen else []

    def top(name: str) -> str:
        entry = names.funcs.get(name) or names.funcs.get(input_of(name))
        if entry and entry.variable and not entry.in_helper:
            return entry.variable
        return (entry and entry.reached) or reach(name)

    def reach(name: str) -> str:
        if name in wrapped:
            inner, caller = wrapped[name]
            is_clone = name.startswith(f"{inner}_clone")
            return f"{top(inner)}.{'clone_in' if is_clone else verb}({caller and top(caller)})"
        if name not in order or name in pipeline.output_names:
            own = names.funcs.get(name, Name(plain_name(name)))
            return own.variable or own.shown.replace("$", "_")
        outputs = ", ".join(map(top, pipeline.output_names))
        if len(pipeline.output_names) > 1:
            outputs = f"{{{outputs}}}" if names.language == "cpp" else f"[{outputs}]"
        return f"{prefix}Pipeline({outputs}).get_func({order.index(name)})"

    for name, entry in names.funcs.items():
        entry.reached = entry.reached or reach(name)


def _name_vars(names: Names, subject: Subject, observed: Observed) -> None:
    """An unnamed one is shown as its variable, unless a Func has another Var of that name."""
    prefix = "" if names.language == "cpp" else "hl."
    for func in reversed(subject.pipeline.funcs):  # Any Func that has a Var can reach it.
        code = names.func(func.name, at_top=True) if func.name in names.funcs else None
        reached = {arg: f"{code}.args()[{axis}]" for axis, arg in enumerate(func.args)}
        for number, update in enumerate(func.updates):
            for axis, rvar in enumerate(update.schedule.rvars):
                reached[rvar.var] = f"{code}.rvars({number})[{axis}]"
        dims = [dim for schedule in nodes.stage_schedules(func) for dim in schedule.dims]
        kinds = {part: dim.dim_type for dim in dims for part in dim.var.split(".")}
        own = {*reached, *kinds} - {nodes.OUTERMOST}
        for var in sorted(own) if code else ():
            variable, in_helper = observed.vars.get(var, Spelling(""))
            unnamed = is_numbered(var.partition("$")[0])
            if unnamed and not variable and var not in reached:
                continue  # Halide made it for itself.
            entry = names.vars.setdefault(var, Name(written_var(var), variable, in_helper))
            if not observed.calls and not is_numbered(var):
                entry.reached = entry.shown
            elif not entry.reached and (unnamed or "$" in var):
                entry.reached = reached.get(var, "")
            elif not entry.reached:
                kind = "RVar" if kinds.get(var) and var not in func.args else "Var"
                entry.reached = f"{prefix}{kind}({json.dumps(var)})"
            if unnamed and variable.isascii() and variable and variable not in own:
                entry.shown = variable
    for var, unused in observed.vars.items():  # A new schedule may use them, and must not clash.
        if not unused.in_helper:
            names.vars.setdefault(var, Name(written_var(var), unused.code))


def _shown_names(
    funcs: Sequence[ScheduledFunc], variables: Mapping[str, Any], observed: Observed
) -> dict[str, str]:
    """An unnamed Func is called after its variable, or else after the Func that it serves."""
    plain = {func.name: plain_name(func.name) for func in funcs}
    namesakes, labels = Counter(plain.values()), plain_names(plain)
    held = {
        name: variable if key is None else f"{variable}_{key}"
        for name, variable, key in _held_funcs(variables)
        if key is not None or not UNNAMED.match(variable)
    }
    if not variables:  # Of a recorded program's there are only the names.
        held = {name: re.sub(r"\W+", "_", e.code).strip("_") for name, e in observed.funcs.items()}
        held = {name: each for name, each in held.items() if UNNAMED.match(name)}
    steps = _repeated_steps(funcs, held)
    held = {name: each.replace("$", "_") for name, each in held.items() if name not in steps}
    taken = set(labels.values())
    served: dict[str, str] = {}
    for func in reversed(funcs):  # Consumers first.
        name = plain[func.name]
        unnamed = UNNAMED.match(name)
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
        for callee in func.callees:
            has_own_name = func.name in held or func.role == "output" or not (unnamed or is_helper)
            served.setdefault(callee, labels[func.name] if has_own_name else owner)
    return labels


def _repeated_steps(funcs: Sequence[ScheduledFunc], held: Mapping[str, str]) -> dict[str, str]:
    """The Funcs of a helper that is called many times, each time for another Func, as a pyramid's
    `downsample` is. Each comes with the name that it shares.
    """
    stems = {
        func.name: plain_name(held.get(func.name, func.name))
        for func in funcs
        if func.role == "func" and bool(UNNAMED.match(func.name)) == (func.name in held)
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


def _held_funcs(variables: Mapping[str, Any]) -> Iterator[tuple[str, str, object]]:
    """Halide's name for each Func, its variable, and its key if that is a list or a dict.

    The variable that is declared first comes last, and so wins in a dict.
    """
    for name, value in reversed([*variables.items()]):
        if isinstance(value, hl.Func):
            yield value.name(), name, None
        elif isinstance(value, list | tuple | dict):
            members = value.items() if isinstance(value, dict) else enumerate(value)
            yield from ((f.name(), name, key) for key, f in members if isinstance(f, hl.Func))
