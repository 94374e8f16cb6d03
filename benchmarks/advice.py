"""Follows the top suggestion until there is none, and times the result beside an expert's schedule.

    python benchmarks/advice.py benchmarks/small_pipelines.py mine.py
    python benchmarks/advice.py --once generator.cpp

The expert's schedule is a pipeline's last. The advice starts from its first, or if it has only one,
from none. Suggestions are pasted into a copy of the file, as a user would paste them. With `--once`
each suggestion for each schedule is timed by itself, and the pipeline can be of any kind.

It exits with 1 if a result takes over 1.5 times the expert's time, or with `--once`, 1.1 times the
schedule's own.
"""

from __future__ import annotations

import argparse
import math
import re
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from textwrap import indent

from harness.analysis.figures import Diagnosis
from harness.errors import HarnessError
from harness.jobs.kinds import CountJob, SurveyJob
from harness.limits import Limits
from harness.runs.real_size import MOST_FIXES_SHOWN, RealCounts
from harness.runs.timing import Stopwatch, Timing
from harness.runs.variants import find_variants
from harness.schedule.code import as_code, as_statements
from harness.schedule.directives import Plan
from harness.spec.origin import VariantRef
from harness.spec.request import Request, Setup
from harness.trace.notes import RunNote
from harness.workers.pool import Workers

REQUEST = Request(limits=Limits(timeout=600))
MOST_STEPS = 25


def real_setup(workers: Workers, variant: VariantRef) -> Setup:
    return Setup("real", workers.run(CountJob(variant, REQUEST, Setup("real"))).result.size)


def advice(workers: Workers, variant: VariantRef, wanted: int) -> tuple[RunNote, list[Diagnosis]]:
    """A variant's schedule and names, and its diagnoses that have a fix."""
    # Halide numbers names afresh in each build, so the two jobs must go straight to one size.
    setup = real_setup(workers, variant)
    (figures,) = RealCounts(workers, [variant], REQUEST, setup).measure(advice=wanted)
    if isinstance(figures, HarnessError):
        raise figures
    notes = workers.run(CountJob(variant, REQUEST, setup)).result.notes
    run = next(each for each in notes if isinstance(each, RunNote))
    return run, [each for each in figures.diagnoses if each.suggestions]


def time_ratio(workers: Workers, variant: VariantRef, rival: VariantRef) -> float:
    stopwatch = Stopwatch(workers, REQUEST, real_setup(workers, rival), lambda *_: None)
    outcomes = stopwatch.run([variant, rival], profile=False)
    own, other = (Timing.of((), each.result.turns) for each in outcomes)
    return own.median / other.median if own and other else math.nan


def follow(workers: Workers, start: VariantRef, is_fresh: bool, path: Path) -> VariantRef:
    assert start.origin.path is not None
    source, declared = start.origin.path.read_text(), list[str]()
    offered = workers.run(SurveyJob(replace(start, plan=Plan()), REQUEST)).result.offered

    def scheduled(lines: list[str]) -> VariantRef:
        body = indent("\n".join(lines), "    ")
        wanted = ", ".join(sorted(offered.intersection(re.findall(r"\w+", body))))
        path.write_text(f"{source}\n@{start.pipeline}.reschedule\ndef followed({wanted}):\n{body}")
        request = replace(REQUEST, schedules=("followed",))
        return find_variants(workers, f"{path}:{start.pipeline}", request)[0]

    variant = scheduled(["pass"]) if is_fresh else start
    for _ in range(MOST_STEPS):
        run, found = advice(workers, variant, 1)
        if not found:
            break
        for name in run.names.funcs.values():  # A schedule function asks for a Func by this name.
            name.variable = name.shown if name.shown in offered else name.variable
        added, _ = as_statements(found[0].edit, run.directives, run.names)
        print(f"  {found[0].cause} of {found[0].func}:", *added, sep="\n    ", flush=True)
        schedule = found[0].edit.applied_to(run.directives)
        variant = scheduled([*declared, as_code(schedule, run.names)])
        # An rfactor leaves no directive to print, so its statement stays, as do declarations.
        declared += [each for each in added if " = " in each]
    return variant


def followed(workers: Workers, variants: list[VariantRef]) -> Iterator[float]:
    start, expert = variants[0], variants[-1]
    with tempfile.TemporaryDirectory() as folder:
        last = follow(workers, start, start is expert, Path(folder, "followed.py"))
        ratio = time_ratio(workers, last, expert)
    print(f"  {ratio:.2f} times the time of {expert.title}", flush=True)
    yield ratio


def each_alone(workers: Workers, variants: list[VariantRef]) -> Iterator[float]:
    for variant in variants:
        run, found = advice(workers, variant, MOST_FIXES_SHOWN)
        for each in found:
            plan = Plan(tuple(each.edit.applied_to(run.directives)), (*run.outline,), amends=True)
            ratio = time_ratio(workers, replace(variant, plan=plan), variant)
            print(f"  {each.cause} of {each.func}:", *each.suggestions, sep="\n    ")
            print(f"  {ratio:.2f} times the time of {variant.title}", flush=True)
            yield ratio


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pipelines", nargs="+")
    parser.add_argument("--once", action="store_true", help="time each suggestion by itself")
    options, ratios = parser.parse_args(), list[float]()
    measure, most = (each_alone, 1.1) if options.once else (followed, 1.5)
    with Workers() as workers:
        found = (v for each in options.pipelines for v in find_variants(workers, each, REQUEST))
        for pipeline, variants in groupby(found, key=lambda each: each.pipeline):
            print(pipeline, flush=True)
            try:
                ratios += measure(workers, [*variants])
            except HarnessError as error:
                print(f"  It failed: {error}", flush=True)
                ratios.append(math.inf)
    print(f"{sum(ratio <= most for ratio in ratios)} of {len(ratios)} are within {most} times.")
    return int(any(ratio > most for ratio in ratios))


if __name__ == "__main__":
    sys.exit(main())
