"""Follows the top suggestion until there is none, and times the result beside an expert's schedule.

    python benchmarks/advice.py                          # the pipelines of advice_cases.py
    python benchmarks/advice.py mine.py --start plain --expert tuned
    python benchmarks/advice.py --once generator.cpp     # no suggestion may make it slower

The suggestions are pasted into a copy of the file, as a user would paste them. It exits with 1 if
a result takes over 1.5 times the expert's time, or with `--once`, 1.1 times its own.
"""

from __future__ import annotations

import argparse
import re
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harness.analysis.figures import Diagnosis
from harness.errors import HarnessError
from harness.jobs.kinds import CountJob, SurveyJob
from harness.limits import Limits
from harness.runs.advice import MOST_SHOWN
from harness.runs.real_size import measure_real
from harness.runs.timing import Stopwatch, Timing
from harness.runs.variants import find_variants
from harness.schedule.code import as_code
from harness.schedule.directives import Plan
from harness.schedule.editing import Edit
from harness.spec.origin import VariantRef
from harness.spec.request import Request, Setup
from harness.trace.notes import RunNote
from harness.workers.pool import Workers

REQUEST = Request(limits=Limits(timeout=600))
MOST_STEPS = 25


def advice(workers: Workers, variant: VariantRef, wanted: int) -> tuple[RunNote, list[Diagnosis]]:
    """A variant's schedule and names, and its diagnoses that have a fix."""
    size = workers.run(CountJob(variant, REQUEST, Setup("real"))).result.size
    setup = Setup("real", size)
    (figures,) = measure_real(workers, [variant], REQUEST, setup=setup, advice=wanted)
    if isinstance(figures, HarnessError):
        raise figures
    notes = workers.run(CountJob(variant, REQUEST, setup)).result.notes
    run = next(each for each in notes if isinstance(each, RunNote))
    return run, [each for each in figures.diagnoses if each.suggestions]


def times(workers: Workers, variants: Sequence[VariantRef]) -> list[float]:
    stopwatch = Stopwatch(workers, REQUEST, Setup("real"), lambda *_: None)
    timings = (Timing.of((), each.result.turns) for each in stopwatch.run(variants, profile=False))
    return [timing.median for timing in timings if timing]


def follow(workers: Workers, start: VariantRef, folder: Path) -> VariantRef:
    assert start.origin.path is not None
    source, variant, declared = start.origin.path.read_text(), start, list[str]()
    offered = workers.run(SurveyJob(replace(start, plan=Plan()), REQUEST)).result.offered
    for step in range(MOST_STEPS):
        run, found = advice(workers, variant, 1)
        if not found:
            break
        print(f"  {found[0].cause} of {found[0].func}:", *found[0].suggestions, sep="\n    ")
        kept = as_code(Edit((), found[0].edit.removed).applied_to(run.directives), run.names)
        # An rfactor leaves no directive to print, so its statement stays, as do declarations.
        declared += [each for each in found[0].suggestions if " = " in each]
        lines = [*declared, *kept.splitlines(), *found[0].suggestions]
        body = "".join(
            f"    {line}\n" for line in [*declared, *(e for e in lines if e not in declared)]
        )
        wanted = ", ".join(sorted(offered.intersection(re.findall(r"\w+", body))))
        path = folder / f"{start.pipeline}_{step}.py"
        path.write_text(
            f"{source}\n\n@{start.pipeline}.reschedule\ndef followed({wanted}):\n{body}"
        )
        request = replace(REQUEST, schedules=("followed",))
        (variant,) = find_variants(workers, f"{path}:{start.pipeline}", request)
    return variant


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "pipelines", nargs="*", default=[Path(__file__).with_name("advice_cases.py")]
    )
    parser.add_argument("--start", default="start")
    parser.add_argument("--expert", default="expert")
    parser.add_argument("--once", action="store_true", help="time each suggestion by itself")
    options, ratios = parser.parse_args(), []
    with Workers() as workers, tempfile.TemporaryDirectory() as folder:
        for variant in (
            v for p in options.pipelines for v in find_variants(workers, str(p), REQUEST)
        ):
            if options.once:
                run, found = advice(workers, variant, MOST_SHOWN)
                print(f"{variant.title}: {len(found)} suggestions", flush=True)
                for each in found:
                    schedule = tuple(each.edit.applied_to(run.directives))
                    plan = Plan(schedule, tuple(run.outline), amends=True)
                    own, advised = times(workers, [variant, replace(variant, plan=plan)])
                    ratios.append(advised / own / 1.1)
                    print(
                        f"  {each.cause} of {each.func}: {advised / own:.2f}× its time", flush=True
                    )
            elif variant.name == options.start:
                print(variant.title, flush=True)
                last = follow(workers, variant, Path(folder))
                advised, expert = times(workers, [last, replace(variant, name=options.expert)])
                ratios.append(advised / expert / 1.5)
                print(f"  {advised / expert:.2f}× the expert's time", flush=True)
    return int(max(ratios, default=0) > 1)


if __name__ == "__main__":
    sys.exit(main())
