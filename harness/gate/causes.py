"""Tells why the code is not that of its baseline: the schedule, the algorithm, or neither."""

from __future__ import annotations

import difflib
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any, Literal

from msgspec import structs

from harness import wording
from harness.gate.baselines import PICTURE, TARGETS, Baseline
from harness.gate.changes import Change, changes_between, result_sentences
from harness.schedule.description import Code, Description
from harness.schedule.english import Facts, as_facts

Kind = Literal["schedule", "algorithm", "inputs", "target", "extern", "tools", "unknown"]
_HEADINGS = {
    "schedule": "The schedule changed.",
    "algorithm": "The algorithm changed.",
    "inputs": "The sizes or the inputs changed.",
    "target": "The target changed.",
    "extern": "The pipeline is the same, so a function that it calls from outside changed.",
    "unknown": "The baseline is too old to say what changed.",
    "tools": "Only the tools changed.",
}
# The figures show all that these do. They do not show what threads, say, do to the time.
_MEASURED = ("computed", "stored", "hoisted", "looped", "split", "laid out")
_MEASURED_IF_NEW = ("vectorized", "folded")
_MOST_LINES = 4
_LONG_LINE, _CONTEXT = 160, 30
_OWNER = re.compile(r"(kernel |)(.*?)(\.\d+|\.update\(\d+\)|)$")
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


def _under_new_names(old: Baseline, renamed: Mapping[str, str]) -> Baseline:
    def now(name: str) -> str:
        return renamed.get(name, name)

    def keyed(values: dict[str, Any]) -> dict[str, Any]:
        owners = {key: _OWNER.findall(key)[0] for key in values}
        return {start + now(func) + end: values[key] for key, (start, func, end) in owners.items()}

    def described(code: Code) -> Code:
        own = deepcopy(code.description or old.description)
        for name in own.names.funcs.values():
            name.shown = now(name.shown)
        for each in own.algorithm:
            each.name, each.uses = now(each.name), [*map(now, each.uses)]
        return structs.replace(code, description=own)

    real = old.real
    real = real and replace(real, funcs=keyed(real.funcs), outputs=keyed(real.outputs))
    code = {build: described(each) for build, each in old.code.items()}
    return replace(old, funcs=keyed(old.funcs), outputs=keyed(old.outputs), real=real, code=code)


def differing(old: Baseline, new: Baseline, digest: str) -> list[str]:
    """The targets that both guard, and whose code has another digest of this name."""
    pairs = ((build, old.code[build], new.code[build]) for build in new.code if build in old.code)
    return [build for build, was, now in pairs if getattr(was, digest) != getattr(now, digest)]


def is_same_code(old: Baseline, new: Baseline) -> bool:
    """With the same inputs, so that its figures and outputs must be the same too."""
    alike = (old.size, old.real_size, old.target) == (new.size, new.real_size, new.target)
    return alike and not (differing(old, new, "lowered") or differing(old, new, "inputs"))


def what_changed(old: Baseline, new: Baseline, extern: bool) -> tuple[list[Change], list[Cause]]:
    """All is told in the new names. `extern` says that it calls a function from outside."""
    was, now = (
        (each.first_code.written, each.description.algorithm, facts_of(each.description, {}))
        for each in (old, new)
    )
    old = _under_new_names(old, renames(old, new))
    changes = changes_between(old, new)
    if was != now and is_same_code(old, new):
        # Halide orders siblings by name, and an inlined Func has figures of its own.
        changes = [each for each in changes if each.is_of_a_result]
    results, builds = [*result_sentences(changes)], differing(old, new, "lowered")
    # A change in the code at the picture's size is told only if the real size has none.
    if PICTURE in builds and (len(builds) > 1 or old.size != new.size):
        builds.remove(PICTURE)
    by_inputs = changes and not builds and differing(old, new, "inputs")
    if old.target != new.target:
        return changes, [Cause("target", results)]
    if by_inputs or old.real_size != new.real_size:
        return changes, [Cause("inputs", results)]
    causes = _edits(old, new, builds, results)
    if not causes and (builds or changes):
        causes = [_without_an_edit(old, new, bool(builds), extern)]
        causes[0].sentences += results
    return changes, causes


def _edits(old: Baseline, new: Baseline, builds: list[str], results: list[str]) -> list[Cause]:
    """What the directives and the definitions show, for these targets."""
    counted = all(code.costs for build, code in new.code.items() if build != PICTURE)
    holds_for: dict[str, list[str]] = defaultdict(list)
    schedule, algorithm = Cause("schedule"), Cause("algorithm")
    for build in builds:
        before, after = (each.code[build].description or each.description for each in (old, new))
        facts = facts_of(before, old.real_funcs), facts_of(after, new.real_funcs)
        found = schedule_change(*facts, counted)
        schedule.objection = schedule.objection or found.objection
        for sentence in found.sentences:
            holds_for[sentence].append(build)
        algorithm.definitions = algorithm.definitions or [*_redefinitions(before, after)]
    for sentence, where in holds_for.items():
        everywhere = {*where, PICTURE} >= old.code.keys() & new.code.keys()
        places = wording.listing([TARGETS.get(build, "the picture's size") for build in where])
        schedule.sentences.append(sentence if everywhere else f"{sentence[:-1]}, for {places}.")
    if algorithm.definitions:
        algorithm.objection = "" if counted else "its instructions cannot be counted."
        _add_trials(algorithm, old, new, results)
    elif schedule.sentences:
        schedule.sentences += results
    return [each for each in (schedule, algorithm) if each.sentences]


def _without_an_edit(old: Baseline, new: Baseline, other_code: bool, extern: bool) -> Cause:
    """For a change that no directive and no definition shows."""
    tools = {"Halide": (old.halide, new.halide), "halide-viz": (old.version, new.version)}
    moved = [f"{tool} is now {b} (it was {a})." for tool, (a, b) in tools.items() if a != b]
    if not other_code:
        return Cause("extern" if extern and not moved else "tools", moved)
    code = code_difference(old.first_code.outline, new.first_code.outline)
    # What is written has Halide's version in it.
    if differing(old, new, "written") and old.halide == new.halide:
        return Cause("schedule", [code], objection="no directive or definition shows its cause.")
    return Cause("tools", [*moved, code])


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


def _redefinitions(old: Description, new: Description) -> Iterator[str]:
    before, after = ({each.name: each for each in own.algorithm} for own in (old, new))
    for name in after | before:
        was, now = before.get(name), after.get(name)
        if was and now and (was.digest, was.uses) == (now.digest, now.uses):
            continue
        moves = _moves(was.lines if was else [], now.lines if now else [])
        if [line[0] for line in moves] == ["-", "+"]:
            yield from _near_the_difference(name, moves[0][1:], moves[1][1:])
        elif moves:
            yield from (f"{line[0]} {line[1:]}" for line in moves)
        else:
            yield f"+ {name}, with other values"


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
    untried = [trial for trial in old.trials | new.trials if trial not in both]
    cause.sentences = sentences = [*results]
    if other:
        sentences.append(f"The output differs for {wording.listing(other)}.")
        cause.objection = "an output differs."
    if sentences:
        return
    sentences.append(f"No output differed on any of the {len(both) + 2} inputs that were tried.")
    if untried or not both:
        missing = wording.listing(untried) or "other inputs"
        sentences.append(f"There is no output to compare for {missing}.")
        cause.objection = "some outputs could not be compared."
    if _varies_with_the_target(old) or _varies_with_the_target(new):
        sentences.append("The algorithm differs among the targets, and was run for only one.")
        cause.objection = "some outputs could not be compared."
    if any(each.verb == "specialize" for each in new.description.directives):
        cause.objection = cause.objection or _BRANCHES


def _varies_with_the_target(baseline: Baseline) -> bool:
    algorithms = (own for build, own in baseline.algorithms.items() if build != PICTURE)
    return len({tuple(each.digest for each in own) for own in algorithms}) > 1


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
