"""Print the figures of a pipeline or a saved trace, with no drawing."""

from __future__ import annotations

import argparse
from pathlib import Path

from harness import wording
from harness.analysis.diagnoses.fixes import complete
from harness.analysis.dot import to_dot
from harness.cli import options as shared
from harness.cli import reports, saved
from harness.cli.figures import print_everything, print_overview
from harness.cli.terminal import ProgressDisplay, say
from harness.errors import BadInput, TooHeavy, unknown_name
from harness.jobs.kinds import DesignJob
from harness.runs.real_size import add_real_figures, designs_for
from harness.runs.run import Run
from harness.runs.timing import add_times
from harness.runs.tracing import trace_variants
from harness.runs.variants import find_variants
from harness.spec.origin import gallery_names, names_pipeline
from harness.spec.request import Setup
from harness.workers.pool import Workers

EXAMPLE = "blur -s sliding -s tiled"
_ONLY_FOR_A_PIPELINE = (
    *("schedule", "size", "input", "input-size", "param", "sweep", "target"),
    *("real", "time-size"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="TRACE|PIPELINE", help=f"a trace file, -, {shared.PIPELINE_HELP}"
    )
    form = parser.add_mutually_exclusive_group()
    shared.add(form, "--json")
    form.add_argument("--all", action="store_true", help="print every table and finding")
    form.add_argument("--dot", action="store_true", help="print the dataflow graph for Graphviz")
    parser.add_argument(
        "--real", action="store_true", help="count at the real size, not the picture's"
    )
    shared.add(parser, "--time-size", "--run", "--encoding", "--cache")
    shared.add_building(parser)
    shared.add_limits(parser)


def execute(options: argparse.Namespace) -> int:
    read = _of_pipeline if names_pipeline(options.source) else _of_trace
    with ProgressDisplay() as progress:
        runs = read(options, progress)
    for run in runs:
        reports.mention_error(run)
    if options.json:
        return reports.report(runs, as_json=True)
    for at, run in enumerate(run for run in runs if run.real or run.figures.funcs):
        if at:
            say()
        figures = run.real or run.figures
        if options.dot:
            print(to_dot(figures), end="")
            continue
        size = figures.full_size or figures.size
        say(f"{run.title}, {wording.shape(size)}" if size else run.title, "bold")
        (print_everything if options.all else print_overview)(figures)
    return reports.exit_code(runs)


def _of_pipeline(options: argparse.Namespace, progress: ProgressDisplay) -> list[Run]:
    if options.run:
        raise BadInput("--run picks a run of a saved trace. For a pipeline, use -s.")
    request = shared.request_of(options)
    with Workers() as workers:
        variants = find_variants(workers, options.source, request)
        runs = list(trace_variants(workers, variants, request, progress))
        for run in runs:
            if options.real or options.time_size or isinstance(run.error, TooHeavy):
                add_real_figures(workers, run, request, progress)
            elif not run.error:
                job = DesignJob(run.variant, request, Setup("real", tuple(run.figures.size or ())))
                complete(run.figures, run.trace, designs_for(workers, job, run.trace))
            if run.real and not run.real.too_slow:
                (timed,) = add_times(workers, [run], request, progress)
                if timed.error:
                    run.error = type(timed.error)(f"At the real size: {timed.error}")
    return runs


def _of_trace(options: argparse.Namespace, progress: ProgressDisplay) -> list[Run]:
    if options.source.isidentifier() and not Path(options.source).exists():
        raise unknown_name("trace file or gallery pipeline", options.source, gallery_names())
    for name in _ONLY_FOR_A_PIPELINE:
        if getattr(options, name.replace("-", "_")):
            raise BadInput(f"--{name} is for a pipeline, and {options.source} is a saved trace.")
    return saved.read_saved(options.source, options.run, shared.request_of(options), progress)
