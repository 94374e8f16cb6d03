"""The parent's side of a worker: starts it, reads its trace, and says how it ended."""

from __future__ import annotations

import io
import logging
import os
import pickle
import re
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Generic, TypeVar

from harness import wording
from harness.errors import PipelineStopped, TimedOut
from harness.jobs.kinds import SLOW_COMPILE_FILE, Job
from harness.limits import PHASE_SECONDS
from harness.schedule.directives import Plan
from harness.sources import causes
from harness.workers import messages
from harness.workers.messages import Outcome, Surroundings
from harness.workers.processes import Worker, describe_exit, start_worker

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_log = logging.getLogger(__name__)
_WARNING = r"Warning\b|.*:\d+: \w*Warning: "  # Halide's own, or through Python.


class StartedJob(Generic[_Result]):
    def __init__(self, job: Job[_Result], folder: Path, process: Worker) -> None:
        self._job, self._process = job, process
        self.folder, self.stdout, self.kill = folder, process.stdout, process.kill
        origin = job.variant.origin
        self._title = f"{type(job).__name__} {origin.path or origin.name} {job.variant.name}"
        self._start = time.monotonic()
        _log.debug("Started: %s", self._title)

    def outcome(self) -> Outcome[_Result]:
        """Waits for the worker to end."""
        status, file = self._process.wait(), self.folder / messages.OUTCOME_FILE
        if status == 0 and file.exists():
            outcome: Outcome[_Result] = pickle.loads(file.read_bytes())
        else:
            phase = _read_text(self.folder / messages.PHASE_FILE) or "starting"
            outcome = Outcome(died=phase)
            outcome.error = _explain_death(self._job, self.folder, status, phase)
        outcome.log = wording.printable(_read_text(self.folder / messages.LOG_FILE))
        seconds = time.monotonic() - self._start
        if error := outcome.error:
            details = error.worker_traceback or error
            _log.debug("Failed after %.2f s: %s\n%s", seconds, self._title, details)
        else:
            _log.debug("Done in %.2f s: %s", seconds, self._title)
        return outcome


class Workers:
    """Runs jobs. Leaving its `with` block kills those that are still running, on any thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: set[Worker] = set()
        self._stopped = False
        self._warnings: set[str] = set()
        self._plans: dict[str, Outcome[Plan]] = {}
        self._planning: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._threads = ThreadPoolExecutor(os.cpu_count())

    def __enter__(self) -> Workers:
        self._folder = tempfile.TemporaryDirectory(prefix="halide-viz-", ignore_cleanup_errors=True)
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._threads.shutdown(cancel_futures=True)
        self._folder.cleanup()

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            for process in self._running:
                process.kill()

    def raise_if_stopped(self) -> None:
        if self._stopped:
            raise KeyboardInterrupt

    def each(self, work: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
        """Work on all cores, with the results in order."""
        return self._threads.map(work, items)

    def submit(self, work: Callable[[], _Result]) -> Future[_Result]:
        """Work once a core is free."""
        return self._threads.submit(work)

    def in_background(self, job: Job[_Result]) -> Future[_Result | None]:
        """If the job fails, its result is None."""
        return self.submit(lambda: self.run(job).returned)

    def relay(self, log: str) -> None:
        """Pass on what a worker printed, less the warnings that another one gave."""
        with self._lock:
            for piece in re.split(f"(?m)^(?={_WARNING})", log):
                if piece not in self._warnings:
                    sys.stderr.write(piece)
                if re.match(_WARNING, piece):
                    self._warnings.add(piece)

    def run(
        self, job: Job[_Result], read: Callable[[io.BufferedReader], None] | None = None
    ) -> Outcome[_Result]:
        """Do a job, and give its standard output, which is the trace, to `read`."""
        with self.start(job) as started:
            if read:
                read(started.stdout)
            return started.outcome()

    @contextmanager
    def start(self, job: Job[_Result]) -> Iterator[StartedJob[_Result]]:
        """Leaving the block kills the worker."""
        planned = self.plan_for(job)
        if planned.returned:
            job = replace(job, variant=replace(job.variant, plan=planned.returned))
        self.raise_if_stopped()
        # On Windows, what a killed worker has started may hold its files for a moment more.
        with tempfile.TemporaryDirectory(dir=self._folder.name, ignore_cleanup_errors=True) as name:
            folder = Path(name)
            (folder / messages.JOB_FILE).write_bytes(
                pickle.dumps(_surroundings(job, folder)) + pickle.dumps((job, planned.error))
            )
            with self._lock:
                self.raise_if_stopped()
                process = start_worker(folder, job.request.portable)
                self._running.add(process)
            try:
                yield StartedJob(job, folder, process)
            finally:
                with self._lock:
                    self._running.remove(process)
                process.close()

    def plan_for(self, waiting: Job[Any]) -> Outcome[Plan]:
        """Run the autoscheduler that a job needs, if it needs one that has not run yet."""
        if not (job := waiting.autoscheduling):
            return Outcome()
        asked = job.request
        key = repr([job.variant, asked.params, asked.target, asked.portable, asked.time_size])
        with self._planning[key]:
            if key not in self._plans:
                self._plans[key] = self.run(job)
        return self._plans[key]


def _surroundings(job: Job[Any], folder: Path) -> Surroundings:
    # A worker's temporary files are in its folder, so that a killed one leaves none.
    environment = os.environ | {"TMPDIR": str(folder), "HL_WINDOWS_TMP_DIR": f"{folder}{os.sep}"}
    environment["HALIDE_VIZ_SHARED"] = str(folder.parent)  # For what one job can spare the next.
    if job.threads:
        environment["HL_NUM_THREADS"] = str(job.threads)
    return Surroundings(environment, Path.cwd(), [*sys.path, str(Path(__file__).parents[2])])


def _read_text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""


def _explain_death(job: Job[Any], folder: Path, status: int, phase: str) -> PipelineStopped:
    stack = _read_text(folder / messages.STACK_FILE)
    frames = re.findall(r'File "(.+)", line (\d+)', stack)
    place = causes.quote_innermost((file, int(line)) for file, line in frames)
    if stack.startswith("Timeout"):
        seconds = job.request.limits.timeout or PHASE_SECONDS[phase]
        place += _read_text(folder / SLOW_COMPILE_FILE) if phase == "compiling" else ""
        return TimedOut(
            f"Timed out: the pipeline was still {phase} after {seconds:g} seconds. "
            f"--timeout raises the limit.{place}"
        )
    return PipelineStopped(f"The pipeline {describe_exit(status)} while it was {phase}.{place}")
