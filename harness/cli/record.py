"""Run an unchanged script or program, and animate every pipeline that it runs.

Its output and exit status reach you as usual. With --json its output goes to standard error.
"""

from __future__ import annotations

import argparse
from functools import partial
from pathlib import Path

from harness.cli import options as shared
from harness.cli import reports
from harness.cli.terminal import Status, complain, say
from harness.errors import BadInput
from harness.files import file_name
from harness.limits import RECORD_VALUES
from harness.runs.run import Run, with_styles

NAME = "record"
EXAMPLE = "-- python lesson.py"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_output(
        parser, "gif,png,html", None, "gets index.html and the runs (default: out/<program>)"
    )
    shared.add_cache(parser)
    shared.add_json(parser)
    shared.add_style(parser)
    shared.add_limits(parser, RECORD_VALUES)
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="-- COMMAND...")


def execute(options: argparse.Namespace) -> int:
    from harness.recording.program import program_name, record, silence_explained
    from harness.render.contents import write_contents

    command = options.command[1:] if options.command[:1] == ["--"] else options.command
    if not command:
        raise BadInput("Give the command to run, as in: halide-viz record -- python lesson.py")
    style, folder = (
        shared.style_of(options),
        options.out or Path("out", program_name(command).strip(".") or "program"),
    )
    runs, exit_status = record(command, shared.limits_of(options), quiet=options.json)
    if not runs.traces:
        complain(silence_explained(command, exit_status))
        reports.report([], options.json)
        return exit_status or BadInput.exit_code
    reports.mention_unread(runs, None)

    entries = []
    numbered = [(Run(trace, options.cache), trace.number) for trace in runs.traces]
    with Status() as status:
        for run, own_style, number in with_styles(numbered, style):
            entry = reports.Entry(run.figures, number=number)
            entries.append(entry)
            stem = f"{number:02}-{file_name(run.trace.name)}"
            if run.drawable:
                entry.files = [folder / f"{stem}.{format}" for format in options.format]
                run.save(
                    *entry.files,
                    style=own_style,
                    on_frame=partial(status, f"Drawing {entry.title}"),
                )
    index = write_contents(
        folder, " ".join(command), [(e.title, e.figures, e.files) for e in entries], style
    )
    if not options.json:
        say()
    reports.report(entries, options.json)
    if not options.json:
        say(str(index))
    return exit_status
