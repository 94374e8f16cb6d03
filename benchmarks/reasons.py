"""Checks that wherever one schedule is over twice as fast as another, some figure shows why.

    python benchmarks/reasons.py blur matmul path/to/generator.cpp -s default -s auto:Mullapudi2016

It prints each such pair with the verdict's reasons, and exits with 1 if a pair has none or a
schedule fails or differs. It reads the clock, so run it on a quiet machine.
"""

from __future__ import annotations

import argparse
import itertools
import sys

import harness
from harness.comparison.verdict import advantages, ranked


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pipelines", nargs="+", metavar="PIPELINE")
    parser.add_argument("-s", "--schedule", action="append", default=[])
    options = parser.parse_args()
    unexplained = 0
    print("| faster | slower | by | it |\n| --- | --- | ---: | --- |")
    for pipeline in options.pipelines:
        runs = harness.compare(pipeline, options.schedule).runs
        for run in runs:
            if not run.matches:
                unexplained += 1
                print(f"| | {run.title} | | {run.result} |", flush=True)
        for (fast, short), (slow, long) in itertools.combinations(ranked(runs), 2):
            if fast.real and slow.real and (gain := long.median / short.median) > 2:
                reasons = "; ".join(advantages(fast.real, slow.real))
                unexplained += not reasons
                print(f"| {fast.title} | {slow.name} | {gain:.1f} | {reasons or '?'} |", flush=True)
    return int(unexplained > 0)


if __name__ == "__main__":
    sys.exit(main())
