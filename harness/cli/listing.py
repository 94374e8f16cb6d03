"""List pipelines and their schedules."""

from __future__ import annotations

import argparse

from harness.cli.terminal import print_json, say, table
from harness.limits import Limits
from harness.runs.choosing import list_all
from harness.spec.origin import AUTO_PREFIX, AUTOSCHEDULERS, gallery_names
from harness.workers.pool import Workers

NAME = "list"
EXAMPLE = "blur"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", nargs="?", metavar="FILE", help="a .py file or gallery name (default: the gallery)"
    )
    parser.add_argument("--json", action="store_true", help="print the list as JSON")


def execute(options: argparse.Namespace) -> int:
    with Workers() as workers:
        listings = list_all(workers, [options.file] if options.file else gallery_names(), Limits())
    if options.json:
        pipelines = [
            {
                "name": each.name,
                "summary": each.code.summary,
                "params": each.params,
                "schedules": [{"name": v.name, "summary": v.code.summary} for v in each.variants],
            }
            for each in listings
        ]
        print_json({"pipelines": pipelines})
        return 0
    for listing in listings:
        params = " ".join(f"{name}={default}" for name, default in listing.params.items())
        say(f"{listing.name}  {listing.code.summary}{f'  [{params}]' if params else ''}", "bold")
        table([], ([f"  {variant.name}", variant.code.summary] for variant in listing.variants))
        say()
    say(f"Every pipeline also has {', '.join(AUTO_PREFIX + name for name in AUTOSCHEDULERS)}.")
    return 0
