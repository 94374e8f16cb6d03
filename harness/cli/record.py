"""Run an unchanged script or program, and animate every pipeline that it runs.

Its output and exit status reach you as usual. With --json its output goes to standard error.
A C++ source file is built first.
"""

from __future__ import annotations

import argparse
from functools import partial
from pathlib import Path

from harness.cli import options as shared
from harness.cli import reports
from harness.cli.terminal import ProgressDisplay, complain, say, tell
from harness.errors import BadInput
from harness.files import file_name
from harness.limits import RECORD_VALUES
from harness.runs.out_folder import OutFolder
from harness.runs.run import Run, with_styles

EXAMPLE = "-- python lesson.py"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_output(
        parser, "gif,png,html", None, "gets index.html and the runs (default: out/<program>)"
    )
    shared.add(parser, "--cache", "--json")
    shared.add_style(parser)
    shared.add_limits(parser, RECORD_VALUES)
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="-- COMMAND...")


def execute(options: argparse.Namespace) -> int:
    from harness.recording.program import program_name, record, silence_explained
    from harness.render.pages import write_contents

    command = options.command[1:] if options.command[:1] == ["--"] else options.command
    if not command:
        raise BadInput("Give the command to run, as in: halide-viz record -- python lesson.py")
    request, style = shared.request_of(options), shared.style_of(options)
    out = options.out or Path("out", program_name(command).strip(".") or "program")
    recorded, exit_status = record(command, request.limits, quiet=options.json)
    if not recorded.traces:
        if not recorded.count:  # Otherwise each run has had its own reason.
            complain(silence_explained(command, exit_status))
        reports.report([], options.json)
        return exit_status or BadInput.exit_code
    reports.mention_unread(recorded)

    runs = [Run(trace, request.cache, number=trace.number) for trace in recorded.traces]
    styled = with_styles(runs, style)
    shown = [run for run, _ in styled]
    with OutFolder(out) as folder, ProgressDisplay() as progress:
        for run, narrowed in styled:
            if run.drawable:
                stem = f"{run.number:02}-{file_name(run.trace.name)}"
                run.files = [folder.free_path(stem, format) for format in options.format]
                on_frame = partial(progress, f"Drawing {run.title}")
                run.save(*run.files, style=narrowed, on_frame=on_frame)
                folder.note_written(path.name for path in run.files)
        listed = [(run.title, run.trace, run.figures, run.files) for run in shown]
        index = write_contents(folder.free_path("index", "html"), " ".join(command), listed, style)
        folder.note_written([index.name])
    if index.name != "index.html":
        tell(f"{out / 'index.html'} is not ours to replace, so the contents are in {index}.")
    if options.json:
        reports.report(shown, as_json=True)
    else:
        say()
        reports.report(shown, as_json=False)
        say(str(index))
    return exit_status
