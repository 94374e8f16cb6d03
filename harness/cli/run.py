"""Trace a pipeline and animate its schedules."""

from __future__ import annotations

import argparse

from harness.cli import options as shared
from harness.cli import reports
from harness.cli.terminal import ProgressDisplay
from harness.files import file_name
from harness.jobs.kinds import MachineCodeJob
from harness.runs.out_folder import pipeline_folder
from harness.runs.run import prepare_to_draw
from harness.runs.tracing import trace_variants
from harness.runs.variants import find_variants
from harness.spec.request import Setup
from harness.workers.pool import Workers

EXAMPLE = "blur -s tiled --size 32x32"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add(parser, "pipeline", "--encoding", "--cache", "--json")
    shared.add_output(
        parser, "gif,png,html", "out", "writes DIR/<pipeline>/<schedule>.<format> (default: out)"
    )
    parser.add_argument("--show", action="store_true", help="also play each animation in a window")
    shared.add_building(parser)
    shared.add_style(parser)
    shared.add_limits(parser)


def execute(options: argparse.Namespace) -> int:
    request, style = shared.request_of(options), shared.style_of(options)
    runs = []
    with Workers() as workers, ProgressDisplay() as progress:
        variants = find_variants(workers, options.pipeline, request)
        traced = trace_variants(workers, variants, request, progress)
        codes = {
            variant.title: workers.in_background(MachineCodeJob(variant, request, Setup("real")))
            for variant in variants
            if "html" in options.format
        }
        prepare_to_draw(options.format)
        for run in traced:
            runs.append(run)
            run.machine_code = None if run.error else codes.get(run.variant.title)
            reports.mention_error(run)
            if run.error and not run.drawable:
                continue
            folder = pipeline_folder(options.out, run.variant)
            stem = file_name(run.variant.name)
            # A run that failed midway spares the last good files.
            good = [folder / f"{stem}.{format}" for format in options.format]
            failed = [folder / f"{stem}.failed.{format}" for format in options.format]
            reports.draw(run, failed if run.error else good, style, progress, options.show)
            if not run.error:
                for outdated in failed:
                    outdated.unlink(missing_ok=True)
    return reports.report(runs, options.json)
