"""What passes between a parent and a worker, through the files of a folder of the worker's own."""

from __future__ import annotations

import os
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, cast

from harness.errors import HarnessError
from harness.jobs.kinds import Result

JOB_FILE = "job"
OUTCOME_FILE = "outcome"
PHASE_FILE = "phase"
STACK_FILE = "stack"
LOG_FILE = "log"


@dataclass(frozen=True)
class Surroundings:
    """What a new process would inherit, and a forked one may have out of date."""

    environment: dict[str, str]
    folder: Path
    import_path: list[str]

    def enter(self) -> None:
        os.environ.clear()
        os.environ.update(self.environment)
        os.chdir(self.folder)
        sys.path[:] = self.import_path
        tempfile.tempdir = None


@dataclass
class Outcome(Generic[Result]):
    """How a job ended."""

    returned: Result | None = None
    error: HarnessError | None = None
    died: str = ""
    """Where the error is a crash or a timeout, and not a refusal: the phase that it ended."""
    log: str = ""
    """What the user's code and Halide printed."""
    files_read: list[Path] = field(default_factory=list)

    @property
    def result(self) -> Result:
        """Raises the job's error if it has one."""
        if self.error:
            raise self.error
        return cast(Result, self.returned)
