"""What a parent asks of a worker, and what it gets back."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from harness.errors import HarnessError
from harness.limits import Limits
from harness.spec.origin import Listing, Origin

Encoding = Literal["binary", "text"]


@dataclass(frozen=True)
class Settings:
    """How to build and run a pipeline, whatever its schedule."""

    size: tuple[int, ...] | None = None
    params: dict[str, Any] = field(default_factory=dict)
    inputs: dict[str, Any] = field(default_factory=dict, repr=False)
    """Arrays by the name of their input. The name "" stands for the first input."""
    encoding: Encoding = "binary"
    portable: bool = False
    """Compile for 128-bit vectors and strict floats, so that every machine gives the same."""
    strict: bool = False
    """Round floats as written, with no fused or reordered operations."""
    limits: Limits = field(default_factory=Limits)
    note_files: bool = False
    """Fill the outcome's `files_read`."""
    at_root: Set[str] = frozenset()
    """In place of the variant's schedule, compute these Funcs at the root."""


@dataclass(frozen=True)
class Job:
    task: Literal["list", "trace", "realize", "time"]
    origin: Origin
    variant: str = ""
    settings: Settings = field(default_factory=Settings)
    keep_outputs: bool = False
    """After tracing, also run untraced and return the outputs."""


@dataclass
class Outcome:
    error: HarnessError | None = None
    died: bool = False
    """The error is a crash or a timeout, and not a refusal."""
    log: str = ""
    """What the user's code and Halide printed."""
    listings: list[Listing] = field(default_factory=list)
    size: tuple[int, ...] | None = None
    outputs: dict[str, Any] = field(default_factory=dict)
    """numpy arrays by Func name, with `.0`, `.1` for the elements of a Tuple."""
    seconds: list[float] = field(default_factory=list)
    files_read: list[Path] = field(default_factory=list)


# The files through which a worker reports, in a folder of its own.
JOB_FILE = "job"
OUTCOME_FILE = "outcome"
PHASE_FILE = "phase"
STACK_FILE = "stack"
LOG_FILE = "log"
