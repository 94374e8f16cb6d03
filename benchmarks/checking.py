"""Times `check` on unchanged code, against `check --full` and against another release's `check`.

Give it pipelines, such as the Generators of Halide's apps. It writes no file beside them.
"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

from bench import HEADER, VIZ, Command, cost, median_costs, row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipelines", nargs="+", type=Path)
    parser.add_argument("--release", type=Path, required=True, help="its halide-viz program")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print(HEADER)
    for pipeline in options.pipelines:
        with tempfile.TemporaryDirectory() as folder:
            ours: Command = [pipeline, "--baselines", Path(folder, "ours")]
            theirs: Command = [pipeline, "--baselines", Path(folder, "theirs")]
            cost([VIZ, "accept", *ours])  # These also compile the Generator and the kernels.
            cost([options.release, "accept", *theirs])
            quick, full, released = median_costs(
                [VIZ, "check", *ours],
                [VIZ, "check", "--full", *ours],
                [options.release, "check", *theirs],
                repeats=options.repeats,
            )
        measure = f"`check {pipeline.name}`, unchanged"
        row(measure, quick.seconds, "with `--full`", full.seconds, faster=True)
        row(measure, quick.seconds, "the other release", released.seconds, faster=True)


if __name__ == "__main__":
    main()
