"""What a parent asks of a worker, and what it gets back."""

from __future__ import annotations

import os
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from harness.errors import HarnessError
from harness.schedule.model import CodeShape
from harness.spec.origin import Origin, PipelineInfo
from harness.spec.request import Request

Task = Literal["list", "picture_size", "counted_size", "shape", "trace", "realize", "time"]
Turn = Literal["time", "compile for the profiler", "profile", "finish"]
"""What a worker with the task "time" does next."""


@dataclass(frozen=True)
class Job:
    task: Task
    origin: Origin
    variant: str = ""
    request: Request = field(default_factory=Request)
    keep_outputs: bool = False
    """After tracing, also run untraced and return the outputs."""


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


class FloatReduction(NamedTuple):
    name: str
    type: str
    terms: int
    """The most updates that one point can get."""


@dataclass
class Outcome:
    error: HarnessError | None = None
    died: bool = False
    """The error is a crash or a timeout, and not a refusal."""
    log: str = ""
    """What the user's code and Halide printed."""
    listings: list[PipelineInfo] = field(default_factory=list)
    size: tuple[int, ...] | None = None
    full_size: tuple[int, ...] | None = None
    """If the worker chose the size: what it was before any budget cut it."""
    least_size: tuple[int, ...] | None = None
    """The smallest that keeps the schedule's shape."""
    shape: CodeShape | None = None
    outputs: dict[str, Any] = field(default_factory=dict)
    """numpy arrays by Func name, with `.0`, `.1` for the elements of a Tuple."""
    float_types: list[str] = field(default_factory=list)
    """Those that any Func or input has."""
    float_reductions: list[FloatReduction] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    time_shares: dict[str, float] = field(default_factory=dict)
    files_read: list[Path] = field(default_factory=list)


# The files through which a worker reports, in a folder of its own.
JOB_FILE = "job"
OUTCOME_FILE = "outcome"
PHASE_FILE = "phase"
STACK_FILE = "stack"
LOG_FILE = "log"
TURN_FILE = "turn"  # The one that the parent writes.
