"""Tunes pipelines from nothing, and times each result in turn with the schedules that it must beat.

    python benchmarks/tuning.py --budget 180 path/to/harris_generator.cpp blur@parallel_strips

The name after `@` is the expert's schedule, which is otherwise the first. It prints a table.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import time

import harness
from harness import wording
from harness.runs.requests import build_request
from harness.runs.timing import Stopwatch, Timing
from harness.runs.variants import find_variants
from harness.spec.request import Setup
from harness.workers.pool import Workers


def measure(
    pipeline: str, rivals: list[str], budget: float
) -> tuple[harness.Tuning, float, list[float | None]]:
    """The search, its seconds in all, and the times of its result and of each rival."""
    began = time.monotonic()
    tuning = harness.tune(pipeline, rivals[0] or None, fresh=True, budget=budget)
    took = time.monotonic() - began
    with Workers() as workers:
        requests = [build_request([name] if name else []) for name in rivals]
        variants = [find_variants(workers, pipeline, each)[0] for each in requests]
        tuned = tuning.steps[-1].variant
        watch = Stopwatch(workers, requests[0], Setup("real", tuning.size), lambda *_: None)
        outcomes = watch.run([tuned, *variants], profile=False)
        for name, outcome in zip(["tuned", *rivals], outcomes, strict=True):
            if outcome.error:
                print(f"{tuned.pipeline} / {name or 'default'}: {outcome.error}", file=sys.stderr)
        results = (each.returned for each in outcomes)
        timings = [Timing.of(each.size, each.turns) if each else None for each in results]
    return tuning, took, [each.median if each else None for each in timings]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pipelines", nargs="+", metavar="PIPELINE[@SCHEDULE]")
    parser.add_argument("--budget", type=float, default=60)
    parser.add_argument("--also", action="append", default=[], help="such as auto:Adams2019")
    options = parser.parse_args()
    rivals = ["the expert's", *options.also]
    print("| pipeline | trials | seconds in all | tuned |", *(f"{name} |" for name in rivals))
    print("| --- |" + " ---: |" * (3 + len(rivals)))
    gains: dict[str, list[float]] = {name: [] for name in rivals}
    for pipeline, _, expert in (each.partition("@") for each in options.pipelines):
        tuning, took, (own, *others) = measure(pipeline, [expert, *options.also], options.budget)
        cells = [tuning.variant.pipeline, tuning.trials, round(took), wording.duration(own)]
        for name, other in zip(rivals, others, strict=True):
            gains[name] += [other / own] if own and other else []
            cells.append(f"{other / own:.2f}×" if own and other else wording.UNKNOWN)
        print("|", *(f"{cell} |" for cell in cells), flush=True)
    means = (
        f"{statistics.geometric_mean(each):.2f}×" if each else wording.UNKNOWN
        for each in gains.values()
    )
    print("| geometric mean | | | |", *(f"{mean} |" for mean in means))


if __name__ == "__main__":
    main()
