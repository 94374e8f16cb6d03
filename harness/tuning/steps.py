"""Tells the way from the start to a tuned schedule in a few steps, each of which is measured."""

from __future__ import annotations

import statistics
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from harness import wording
from harness.runs.timing import give_turn, wait_for_turn
from harness.schedule.code import as_statements
from harness.schedule.design import MOVES, Design
from harness.schedule.directives import Directive, Func
from harness.schedule.editing import Edit
from harness.schedule.names import Names
from harness.spec.origin import VariantRef
from harness.tuning.candidates import Candidate, has_threads
from harness.tuning.race import LEAST_GAIN
from harness.tuning.trials import Trials

_ROUNDS, _MOST_SECONDS_EACH, _PATIENCE = 9, 2.0, 120


@dataclass
class Step:
    why: str
    code: list[str]
    """The statements that it adds."""
    replaces: list[str]
    seconds: float
    candidate: Candidate = field(repr=False)
    variant: VariantRef = field(repr=False)
    files: dict[str, Path] = field(default_factory=dict)
    """Its animation, by format."""


class Measured(NamedTuple):
    start_seconds: float | None
    floor_seconds: float | None
    steps: list[Step]
    """Each beats the one before it."""


def measure_steps(trials: Trials, result: Candidate) -> Measured:
    """All are timed in turn, in new workers. A kind of move that gains nothing is told together
    with the next, or if it is the last, left out.
    """
    path = [result]
    if design := result.design:
        plainer = (Design(trials.anatomy, design.choices, MOVES[:n]) for n in range(1, len(MOVES)))
        schedules = dict.fromkeys(tuple(each.schedule) for each in plainer)
        path[:0] = [Candidate(each) for each in schedules if each != result.schedule]
    # Timed against itself, the start could win by noise.
    path = [each for each in path if each.schedule != trials.start.schedule]
    starts = [trials.start] if trials.start_variant else []
    times, floor_seconds = _times(trials, [*starts, *path])
    start_seconds = times[0] if starts else None

    steps: list[Step] = []
    before, best = trials.start.schedule if design is None else (), start_seconds
    for candidate, seconds in zip(path, times[len(starts) :], strict=True):
        if seconds and (best is None or seconds * LEAST_GAIN <= best):
            edit, names = Edit.between(before, candidate.schedule), trials.survey.names
            added, removed = as_statements(edit, before, names, at_top=True)
            why = (
                reason_for(candidate.schedule, before or trials.start.schedule, names)
                if design
                else "Give the splits other sizes."
            )
            steps.append(Step(why, added, removed, seconds, candidate, trials.variant(candidate)))
            before, best = candidate.schedule, seconds
    return Measured(start_seconds, floor_seconds, steps)


def _times(
    trials: Trials, candidates: Sequence[Candidate]
) -> tuple[list[float | None], float | None]:
    """The time of each, and the floor."""
    with ExitStack() as stack:
        floor = stack.enter_context(trials.workers.start(trials.yardsticks))
        entrants = trials.enter(candidates, time.monotonic() + _PATIENCE)
        for each in entrants:
            stack.enter_context(each.leave)
        wait_for_turn(floor)
        for number in range(_ROUNDS):
            give_turn("time", [floor])
            for each in entrants[:: -1 if number % 2 else 1]:
                if each.running and sum(each.seconds) < _MOST_SECONDS_EACH:
                    each.take_turn()
        give_turn("finish", [floor])
        times = [statistics.median(each.seconds) if each.running else None for each in entrants]
        return times, found.floor_seconds if (found := floor.outcome().returned) else None


def reason_for(schedule: Sequence[Directive], before: Sequence[Directive], names: Names) -> str:
    """Tells each kind of directive that a Func did not have before."""
    told = {(each.func, each.verb) for each in before}
    added = [each for each in schedule if (each.func, each.verb) not in told]
    wrappers = {each.makes: each.func for each in added if each.makes}

    def funcs(*verbs: str, among: Sequence[Directive] = added) -> str:
        found = (wrappers.get(each.func, each.func) for each in among if each.verb in verbs)
        return wording.listing([*dict.fromkeys(map(names.shown, found))], most=3)

    sums = [each for each in added if each.stage and not any(var.reduces for var in each.vars)]
    summing = {each.func for each in sums if each.verb == "unroll"}
    vectors = {(each.func, *each.args) for each in schedule if each.verb == "vectorize"}
    pairs = [d for d in schedule if d.args[3:4] == (2,) and (d.func, d.args[1]) in vectors]
    pairs = [each for each in pairs if each not in before]
    others = [each for each in added if each.func not in summing | {d.func for d in pairs}]
    sliding = {each.func for each in added if each.verb in ("store_at", "store_root")}
    reasons = {
        "Store {}, in place of computing each value where it is used.": funcs("compute_root"),
        "Give {} partial results that do not wait for each other.": funcs("rfactor"),
        "Compute {} in vectors.": funcs("vectorize"),
        "Share {} among the cores.": funcs("parallel"),
        "Compute {} a piece at a time, to be used while it is in the cache.": funcs(
            "compute_at", among=[each for each in added if each.func not in sliding]
        ),
        "Slide a window over {}, so that each row is computed just before it is used.": funcs(
            "store_at", "store_root"
        ),
        "Copy {} in the order in which it is read.": funcs("in"),
        "Keep a tile of the sums of {} in registers.": funcs("unroll", among=sums),
        "Give the even and the odd points of {} vectors of their own.": funcs("split", among=pairs),
        "Unroll the short loops of {}.": funcs("unroll", among=others),
    }
    said = [sentence.format(names) for sentence, names in reasons.items() if names]
    if has_threads(before) and not has_threads(schedule):
        said.append("Keep it all on one core, which was measured to be faster.")
    return " ".join(said) or "Put the loops in an order that reads memory densely."


def comments(schedule: Sequence[Directive], names: Names) -> dict[str, str]:
    """For each Func at the root: what it and the Funcs that are computed in its loops do."""
    made = {each.makes: each for each in schedule if each.makes}
    hosts = {d.func: d.args[0] for d in schedule if d.verb == "compute_at"}

    def shown(func: str) -> str:
        kind = "partial results" if func in made and made[func].verb == "rfactor" else "a copy"
        return f"{kind} of {names.shown(made[func].func)}" if func in made else names.shown(func)

    def root(func: str) -> str:
        return root(host.name) if isinstance(host := hosts.get(func), Func) else func

    found: dict[str, str] = {}
    for func in dict.fromkeys(each.func for each in schedule if not each.makes):
        verbs = {each.verb for each in schedule if each.func == func}
        guests = [shown(each) for each in hosts if root(each) == func]
        if func not in hosts and (guests or "compute_root" in verbs or not found):
            inside = f", with {wording.listing(guests)} inside" if guests else ""
            how = "in parallel pieces" if "parallel" in verbs else "on one core"
            found[func] = f"Compute {shown(func)} {how}{inside}."
    return found
