"""Tells why the code is not that of its baseline: the schedule, the algorithm, or neither."""

from __future__ import annotations

import difflib
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Literal

import msgspec

from harness import wording
from harness.gate.baselines import PICTURE, TARGETS, Baseline
from harness.gate.changes import Change, result_sentences, under_new_names
from harness.schedule.description import Description
from harness.schedule.english import Facts, as_facts

Kind = Literal["schedule", "algorithm", "inputs", "extern", "tools", "unknown"]
_HEADINGS = {
    "schedule": "The schedule changed.",
    "algorithm": "The algorithm changed.",
    "inputs": "The sizes or the inputs changed.",
    "extern": "The pipeline is the same, so a function that it calls from outside changed.",
    "unknown": "The baseline is too old to say what changed.",
    "tools": "Only the tools changed.",
}
# The figures show all that these do. They do not show what threads, say, do to the time.
_MEASURED = ("computed", "stored", "hoisted", "looped", "split", "laid out")
_MEASURED_IF_NEW = ("vectorized", "folded")
_MOST_LINES = 4
_LONG_LINE, _CONTEXT = 160, 30
_BRANCHES = "a run takes only one branch of a specialization."


@dataclass
class Cause:
    kind: Kind
    sentences: list[str] = field(default_factory=list)
    definitions: list[str] = field(default_factory=list)
    """The lines that went and came, each after a `-` or a `+`."""
    objection: str = ""
    """Why no option can excuse it."""

    @property
    def heading(self) -> str:
        return _HEADINGS[self.kind]


def renames(old: Baseline, new: Baseline) -> dict[str, str]:
    """Outputs are known by their order, and the rest by their definitions."""
    before, after = old.description, new.description
    outputs = (map(each.names.shown, each.outputs) for each in (before, after))
    found = {was: now for was, now in zip(*outputs, strict=False) if was != now}
    gone, come = (
        [d for d in own.algorithm if d.name not in {each.name for each in other.algorithm}]
        for own, other in ((before, after), (after, before))
    )
    for was in gone:
        twins = (now.name for now in come if now.digest == was.digest)
        if now := next((name for name in twins if name not in found.values()), None):
            found.setdefault(was.name, now)
    return found


def is_reworded(old: Baseline, new: Baseline) -> bool:
    """Whether any name, definition or directive differs."""
    was, now = (
        (each.first_code.written, each.description.algorithm, facts_of(each.description, {}))
        for each in (old, new)
    )
    return was != now


def causes(
    old: Baseline, new: Baseline, renamed: Mapping[str, str], changes: list[Change], extern: bool
) -> list[Cause]:
    """A change in the code at the picture's size is told only if the real size has none."""
    both = [build for build in new.code if build in old.code]
    differing = [build for build in both if old.code[build].lowered != new.code[build].lowered]
    at_real_size = [build for build in differing if build != PICTURE]
    differing = at_real_size if at_real_size or old.size != new.size else differing
    results = [*result_sentences(changes)]
    same_inputs = all(old.code[build].inputs == new.code[build].inputs for build in both)
    if old.conditions[1:] != new.conditions[1:] or (changes and not same_inputs and not differing):
        return [Cause("inputs", results)]

    counted = all(code.costs for build, code in new.code.items() if build != PICTURE)
    folds = under_new_names(old, renamed).real_funcs
    builds: dict[str, list[str]] = defaultdict(list)
    schedule, algorithm = Cause("schedule"), Cause("algorithm")
    for build in differing:
        before = _with_new_names(old.code[build].description or old.description, renamed)
        after = new.code[build].description or new.description
        found = schedule_change(facts_of(before, folds), facts_of(after, new.real_funcs), counted)
        schedule.objection = schedule.objection or found.objection
        for sentence in found.sentences:
            builds[sentence].append(build)
        algorithm.definitions = algorithm.definitions or [*_redefinitions(before, after, renamed)]
    for sentence, where in builds.items():
        everywhere = {*where, PICTURE} >= {*both}
        places = wording.listing([TARGETS.get(build, "the picture's size") for build in where])
        schedule.sentences.append(sentence if everywhere else f"{sentence[:-1]}, for {places}.")
    if algorithm.definitions:
        if not counted:
            algorithm.objection = "its instructions cannot be counted."
        _add_trials(algorithm, old, new, results)
        return [schedule, algorithm] if builds else [algorithm]
    if builds:
        schedule.sentences += results
        return [schedule]

    tools = {"Halide": (old.halide, new.halide), "halide-viz": (old.version, new.version)}
    moved = [
        f"{tool} is now {now} (it was {was})." for tool, (was, now) in tools.items() if was != now
    ]
    if differing:
        code = code_difference(old.first_code.outline, new.first_code.outline)
        return [Cause("tools" if moved else "schedule", [*moved, code, *results])]
    return (
        [Cause("extern" if extern and not moved else "tools", moved + results)] if changes else []
    )


def _with_new_names(old: Description, renamed: Mapping[str, str]) -> Description:
    funcs = {
        name: msgspec.structs.replace(each, shown=renamed.get(each.shown, each.shown))
        for name, each in old.names.funcs.items()
    }
    return msgspec.structs.replace(old, names=msgspec.structs.replace(old.names, funcs=funcs))


def facts_of(code: Description, funcs: Mapping[str, Mapping[str, object]]) -> dict[str, Facts]:
    """What the directives, the constraints and Halide's own folding do to each stage."""
    names = code.names
    nests = [nest for nest in code.nests if nest.func in names.funcs]
    facts = defaultdict(dict, as_facts(code.directives, nests, names, code.outputs))
    for each in code.constraints:
        own = facts[names.shown(each.buffer)]
        if each.value is None:
            own["taken at any stride"] = ""
            continue
        value = re.sub(r"^\((.*)\)$", r"\1", re.sub(r"\(u?int\d+\)(?=[\w$-])", "", each.value))
        value = re.sub(r"[\w$]+", lambda word: names.shown(word[0]), value)
        promise = f"to {each.part} {value} in dimension {each.dimension}"
        promise = f"to an alignment of {value}" if each.dimension is None else promise
        own["constrained"] = ", ".join(filter(None, [own.get("constrained"), promise]))
    for name in (name for name, figures in funcs.items() if figures.get("folded")):
        facts[name].setdefault("folded", "automatically")
    return facts


def schedule_change(old: Mapping[str, Facts], new: Mapping[str, Facts], counted: bool) -> Cause:
    """Only if instructions and spills are `counted` do the figures show what unrolling does."""
    measured = (*_MEASURED, "unrolled") if counted else _MEASURED
    cause, branches = Cause("schedule"), any("specialized" in facts for facts in new.values())
    for stage in {**new, **old}:
        before, after = old.get(stage, {}), new.get(stage, {})
        if not (before and after) and (
            ".specialize(" in stage or "inline" in (before | after).values()
        ):
            continue  # That is told of the stage that is specialized, or of the algorithm.
        for fact in sorted(before | after):
            was, now = before.get(fact), after.get(fact)
            if was == now or (fact == "looped" and None in (was, now)):
                continue
            cause.sentences.append(sentence := _sentence(stage, fact, was, now))
            if branches:
                cause.objection = _BRANCHES
            elif not (fact in measured or (fact in _MEASURED_IF_NEW and was is None)):
                cause.objection = f"no figure shows all its effects: {sentence}"
    return cause


def _sentence(stage: str, fact: str, was: str | None, now: str | None) -> str:
    if now is None:
        return f"{stage} is no longer {fact} {was}".rstrip() + "."
    return f"{stage} is now {fact} {now}".rstrip() + (f" (it was {was})." if was else ".")


def _redefinitions(old: Description, new: Description, renamed: Mapping[str, str]) -> Iterator[str]:
    before = {renamed.get(each.name, each.name): each for each in old.algorithm}
    after = {each.name: each for each in new.algorithm}
    for name in after | before:
        was, now = before.get(name), after.get(name)
        uses = [renamed.get(use, use) for use in was.uses] if was else []
        if was and now and (was.digest, uses) == (now.digest, now.uses):
            continue
        moves = _moves(was.lines if was else [], now.lines if now else [])
        if [line[0] for line in moves] == ["-", "+"]:
            yield from _near_the_difference(name, moves[0][1:], moves[1][1:])
        else:
            yield from [f"{line[0]} {line[1:]}" for line in moves] or [
                f"+ {name}, with other values"
            ]


def _near_the_difference(name: str, old: str, new: str) -> Iterator[str]:
    """Both lines, with what they share left out if they are long."""
    start, end = (
        len([*takewhile(bool, map(str.__eq__, old[::step], new[::step]))]) - _CONTEXT
        for step in (1, -1)
    )
    for sign, line in (("-", old), ("+", new)):
        if max(len(old), len(new)) > _LONG_LINE:
            line = f"{line[:-end]} ..." if end > _CONTEXT else line
            line = f"{name}: ... {line[start:]}" if start > _CONTEXT else line
        yield f"{sign} {line}"


def _add_trials(cause: Cause, old: Baseline, new: Baseline, results: list[str]) -> None:
    both = [trial for trial in new.trials if trial in old.trials]
    other = [trial for trial in both if old.trials[trial] != new.trials[trial]]
    untried = [trial for trial in new.trials if trial not in both]
    cause.sentences = results
    if other:
        cause.sentences.append(f"The output differs for {wording.listing(other)}.")
        cause.objection = "an output differs."
    elif not results:
        cause.sentences.append(
            f"No output differed on any of the {len(both) + 2} inputs that were tried."
        )
    if not (other or results) and (untried or not both):
        cause.sentences.append(
            f"There is no output to compare for {wording.listing(untried) or 'other inputs'}."
        )
        cause.objection = "some outputs could not be compared."
    if any(each.verb == "specialize" for each in new.description.directives):
        cause.objection = cause.objection or _BRANCHES


def _moves(old: list[str], new: list[str]) -> list[str]:
    """The lines that went and came, each after a `-` or a `+`."""
    return [line for line in difflib.unified_diff(old, new, n=0) if line[0] != "@"][2:]


def code_difference(old: list[str], new: list[str]) -> str:
    lines = _moves([*map(str.strip, old)], [*map(str.strip, new)])
    moves = [f"{'gains' if line[0] == '+' else 'loses'} '{line[1:]}'" for line in lines]
    if not moves:
        return "The code has the same loops and stores, and differs in their order or within them."
    more = f", and {len(moves) - _MOST_LINES} more lines differ" if moves[_MOST_LINES:] else ""
    return f"The code {', '.join(moves[:_MOST_LINES])}{more}."
