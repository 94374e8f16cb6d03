"""Times `compare` against an autoscheduler, here and with another checkout, and prints the ratio.

    python benchmarks/comparing.py path/to/old/.venv/bin/halide-viz path/to/harris_generator.cpp

Both start with their kernels and the Generator compiled, so that only the comparison is timed.
Ours runs twice, since the second time it has the autoscheduler's result in its cache.
"""

from __future__ import annotations

import argparse
import os
import statistics
import tempfile
import uuid
from pathlib import Path

from bench import HEADER, VIZ, cost, row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("other", type=Path, help="the halide-viz of another checkout")
    parser.add_argument("pipelines", nargs="+", type=Path, metavar="GENERATOR")
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()
    programs = VIZ, options.other
    print(HEADER)
    with tempfile.TemporaryDirectory() as out:
        for program in programs:
            cost([program, "compare", "blur", "-s", "tiled", "--time-size", "64x64", "--out", out])
        for pipeline in options.pipelines:
            for program in programs:
                cost([program, "list", pipeline])
            arguments = "compare", pipeline, "-s", "default", "-s", "auto:Adams2019", "--out", out
            rounds = []
            for _ in range(options.repeats):
                os.environ["HL_BENCHMARK"] = str(uuid.uuid4())  # No kept search has this key.
                rounds.append([cost([each, *arguments]).seconds for each in (VIZ, *programs)])
            first, again, theirs = map(statistics.median, zip(*rounds, strict=True))
            for when, ours in (("first", first), ("again", again)):
                row(f"`compare {pipeline.name}`, {when}", ours, "the other", theirs, True)


if __name__ == "__main__":
    main()
