"""The worker process: does one job, with nothing but the trace on its standard output."""

from __future__ import annotations

import faulthandler
import os
import pickle
import pkgutil
import sys
import threading
import traceback
from pathlib import Path
from typing import Any, NoReturn

from harness.interpreters import take_standard_input, take_stream
from harness.jobs.kinds import Job
from harness.jobs.workbench import Workbench
from harness.limits import PHASE_SECONDS
from harness.workers import messages
from harness.workers.dependencies import FilesRead
from harness.workers.messages import Outcome, Surroundings


def spawned() -> NoReturn:
    """Where no server watches the parent, a worker does."""

    def end_with_parent() -> None:
        os.read(lifeline, 1)
        os._exit(1)

    lifeline = take_standard_input()
    threading.Thread(target=end_with_parent, daemon=True).start()
    main(Path(sys.argv[1]))


def main(folder: Path) -> NoReturn:
    # The trace keeps the pipe to itself: whatever is printed goes to the log.
    with (folder / messages.LOG_FILE).open("ab") as log:
        output = take_stream(1, log.fileno())
        os.dup2(log.fileno(), 2)
    sys.stdout = sys.stderr

    with (folder / messages.JOB_FILE).open("rb") as stream:
        surroundings: Surroundings = pickle.load(stream)
        surroundings.enter()
        job, failed_plan = pickle.load(stream)
    outcome = Outcome(error=failed_plan) if failed_plan else _do(job, folder, output)
    (folder / messages.OUTCOME_FILE).write_bytes(pickle.dumps(outcome))
    sys.stderr.flush()
    os._exit(0)  # Threads or exit handlers of the user's must not keep the parent waiting.


def _do(job: Job[Any], folder: Path, output: int) -> Outcome[Any]:
    stack = os.open(folder / messages.STACK_FILE, os.O_WRONLY | os.O_CREAT)
    faulthandler.enable(stack)

    def watch(phase: str | None) -> None:
        """The watchdog is a C thread, so it needs no GIL."""
        faulthandler.cancel_dump_traceback_later()
        if phase:
            (folder / messages.PHASE_FILE).write_text(phase)
            seconds = job.request.limits.timeout or PHASE_SECONDS[phase]
            faulthandler.dump_traceback_later(seconds, exit=True, file=stack)

    function = pkgutil.resolve_name(f"harness.jobs.{job.function}")
    bench, outcome = Workbench(job, folder, output, watch), Outcome[Any]()
    files_read = FilesRead(folder.parent) if job.request.note_files else None
    try:
        bench.prepare()
        outcome.returned = function(job, bench)
    except (Exception, SystemExit) as error:
        outcome.error = bench.explain(error)
        outcome.error.worker_traceback = traceback.format_exc()
    watch(None)
    if files_read:
        outcome.files_read = files_read.paths(missing=bool(outcome.error))
    return outcome
