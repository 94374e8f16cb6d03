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

from harness.cpp import compiling
from harness.files import cache_folder
from harness.interpreters import take_standard_input, take_stream
from harness.jobs.kinds import Job
from harness.jobs.workbench import Workbench
from harness.limits import PHASE_SECONDS
from harness.sources.causes import LIBRARIES
from harness.workers import messages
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
    files_read = _FilesRead(folder.parent) if job.request.note_files else None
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


class _FilesRead:
    """The user's modules and data that a job reads. Its result holds until one of them changes."""

    def __init__(self, scratch: Path) -> None:
        self._opened: set[str] = set()
        self._written: set[str] = set()
        self._not_users = [
            *LIBRARIES,
            str(Path(__file__).parents[1]),
            str(scratch),
            str(cache_folder("cpp") or scratch),
            *("/proc", "/sys", "/usr/include", "/usr/lib"),
        ]
        sys.addaudithook(self._hear)

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int):
            path, _, flags = arguments
            writes = flags & (os.O_WRONLY | os.O_RDWR)
            (self._written if writes else self._opened).add(os.fsdecode(path))
        elif event == "os.rename":
            self._written.add(os.fsdecode(arguments[1]))

    def paths(self, missing: bool) -> list[Path]:
        """`missing` adds those that it looked for in vain."""
        # A module with fresh bytecode is imported without opening its source.
        modules = [
            getattr(each, "__dict__", {}).get("__file__") for each in [*sys.modules.values()]
        ]
        others = tuple(f"{os.path.realpath(folder)}{os.sep}" for folder in self._not_users)
        read = {
            *map(os.path.realpath, [*self._opened, *compiling.files_read, *filter(None, modules)])
        }
        read -= {*map(os.path.realpath, self._written)}  # What it writes first is no input.
        own = (Path(name) for name in read if not name.startswith(others))
        wanted = (path for path in own if path.is_file() or (missing and not path.exists()))
        return sorted(path for path in wanted if path.suffix != ".pyc")
