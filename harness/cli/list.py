"""List pipelines and their schedules."""

from __future__ import annotations

import argparse

from harness.cli.terminal import print_json, print_table, say
from harness.reports.table import Table
from harness.runs.variants import list_pipelines, locate
from harness.spec.origin import AUTO_PREFIX, AUTOSCHEDULERS, gallery_names
from harness.spec.request import Request
from harness.workers.pool import Workers

EXAMPLE = "blur"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        nargs="?",
        metavar="FILE",
        help="a pipeline file or gallery name (default: the gallery)",
    )
    parser.add_argument("--json", action="store_true", help="print the list as JSON")


def execute(options: argparse.Namespace) -> int:
    origins = [locate(name) for name in ([options.file] if options.file else gallery_names())]
    with Workers() as workers:
        found = workers.each(lambda origin: list_pipelines(workers, origin, Request()), origins)
        pipelines = [pipeline for in_file in found for pipeline in in_file]
    if options.json:
        listed = [
            {
                "name": each.name,
                "summary": each.code.summary,
                "params": each.params,
                "schedules": [{"name": v.name, "summary": v.code.summary} for v in each.variants],
            }
            for each in pipelines
        ]
        print_json({"pipelines": listed})
        return 0
    for pipeline in pipelines:
        heading = f"{pipeline.name}  {pipeline.code.summary}"
        if pipeline.params:
            params = (f"{name}={default}".rstrip("=") for name, default in pipeline.params.items())
            heading += f"  [{' '.join(params)}]"
        say(heading, "bold")
        rows = ([each.name, each.code.summary] for each in pipeline.variants)
        print_table(Table.of_rows(["", ""], rows, words=2), indent="  ")
        say()
    say(f"Every pipeline also has {', '.join(AUTO_PREFIX + name for name in AUTOSCHEDULERS)}.")
    return 0
