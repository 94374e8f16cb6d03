"""Gives a worker its job, and logs what came of it for --verbose."""

from __future__ import annotations

import io
import logging
import time
from collections.abc import Callable

from harness.workers.jobs import Job, Outcome
from harness.workers.pool import Workers

_log = logging.getLogger(__name__)


def run_job(
    workers: Workers, job: Job, read: Callable[[io.BufferedReader], None] | None = None
) -> Outcome:
    what = f"{job.task} {job.origin.path or job.origin.name} {job.variant}".rstrip()
    _log.debug("Started: %s", what)
    start = time.monotonic()
    outcome = workers.run(job, read)
    seconds = time.monotonic() - start
    if outcome.error:
        details = outcome.error.worker_traceback or outcome.error
        _log.debug("Failed after %.2f s: %s\n%s", seconds, what, details)
    else:
        _log.debug("Done in %.2f s: %s", seconds, what)
    return outcome
