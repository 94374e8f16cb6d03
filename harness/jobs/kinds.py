"""The jobs that a parent can give a worker, each with its own argument and result.

A job names its function as text, so that a parent never imports Halide.
"""

from __future__ import annotations

import operator
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

from harness.schedule.anatomy import Anatomy
from harness.schedule.counts import CountsNote, Coverage, Region
from harness.schedule.description import Code, Input
from harness.schedule.directives import Plan
from harness.schedule.machine_code import MachineCode
from harness.schedule.model import Model
from harness.schedule.names import Names
from harness.spec.origin import AUTO_PREFIX, PipelineInfo, VariantRef
from harness.spec.request import Filling, Frames, Request, Setup

Result = TypeVar("Result")
Arrays = dict[str, Any]
"""numpy arrays by Func name, with `.0`, `.1` for the elements of a Tuple."""

Room = Sequence[int]
"""The extents of all the Buffers that a run needs, end to end."""
Turn = Literal["time", "compile for the profiler", "profile", "finish"]
"""What the worker of a `TimeJob` does next. The parent makes a folder of that name in the worker's,
since Windows may refuse to open a file that has just been written.
"""
SLOW_COMPILE_FILE = "slow_compile"
"""In a worker's folder: what to tell the user if compiling takes too long."""
_RACING_THREADS = max(os.cpu_count() or 1, 4)  # So that races show on a small machine too.


@dataclass(frozen=True)
class Job(Generic[Result]):
    variant: VariantRef
    request: Request
    setup: Setup = Setup()  # noqa: RUF009 - immutable

    function: ClassVar[str]
    """In `harness.jobs`. It takes the job and a `Workbench`, and returns the result."""
    threads: ClassVar[int | None] = None
    """For Halide's thread pool. None leaves that to the user's environment."""

    @property
    def autoscheduling(self) -> AutoscheduleJob | None:
        """What must make its variant's plan first. All jobs of one command share that plan."""
        is_waiting = self.variant.name.startswith(AUTO_PREFIX) and self.variant.plan is None
        if not is_waiting or isinstance(self, AutoscheduleJob):
            return None
        # An array fits only the picture's size, and its values have no part in a schedule.
        return AutoscheduleJob(self.variant, replace(self.request, inputs={}), Setup("real"))


class AutoscheduleJob(Job[Plan]):
    function = "survey:run_autoscheduler"
    threads = 1  # Its cost model's short parallel loops would wait for cores that are busy.


class DesignJob(Job[list[Plan]]):
    function = "survey:design"


class Survey(NamedTuple):
    """The rest is given only for a variant with a plan."""

    size: tuple[int, ...]
    plan: Plan
    """The variant's schedule."""
    layouts: list[list[int]]
    """The dimensions of each Buffer, innermost first."""
    anatomy: Anatomy | None = None
    names: Names = Names()
    offered: frozenset[str] = frozenset()
    """The names that a schedule function can ask for."""
    opening: str = ""
    """The Python that must stand before a new schedule's function, if the source is Python."""


class SurveyJob(Job[Survey]):
    function = "survey:survey"


class ListJob(Job[list[PipelineInfo]]):
    """Finds the pipelines of the variant's origin, and builds none."""

    function = "listing:list_pipelines"


class Sizes(NamedTuple):
    size: tuple[int, ...]
    full: tuple[int, ...] | None
    """If the worker chose the size: what it was before any budget cut it."""
    least: tuple[int, ...]
    """The smallest that keeps the schedule's shape."""
    legal: tuple[int, ...]
    """The nearest to `size` that the pipeline's bounds allow."""


class SizesJob(Job[Sizes]):
    function = "listing:choose_sizes"


class Counted(NamedTuple):
    size: tuple[int, ...]
    part: tuple[int, ...] | None
    """As much of it as is worth tracing."""
    least: tuple[int, ...]
    """The smallest size that keeps the schedule's shape."""
    notes: list[Model]
    counts: CountsNote
    coverage: dict[str, Coverage]
    enlarged: dict[int, Region]
    """The output Buffers that Halide enlarges, by their places, as names differ between builds."""


class CountJob(Job[Counted]):
    """Works out a whole run from its lowered code, and neither compiles nor runs it."""

    function = "counting:count_whole"


class Identified(NamedTuple):
    code: Code
    inputs: dict[str, Input]
    aliases: dict[str, str]
    """For a `Setup`, so that each input gets the samples that it always had."""
    takes_size: bool
    extern: bool
    """It calls a function from outside, which no digest covers."""


@dataclass(frozen=True)
class CodeJob(Job[Identified]):
    inputs: dict[str, Input] = field(default_factory=dict)
    """Those of an earlier version, by the names that are shown."""
    old: Code | None = None
    """Spares the lowering if the pipeline is written as it was then."""
    described: str = ""
    """The `written` of another target. Code that has the same needs no description of its own."""
    only_describe: bool = False

    function = "code:identify"


@dataclass(frozen=True)
class TrialsJob(Job[dict[str, str]]):
    """Gives a digest of the outputs for each of several inputs."""

    only_the_sample: bool = False

    function = "trials:try_inputs"
    threads = 1


@dataclass(frozen=True)
class MachineCodeJob(Job[MachineCode | None]):
    """Compiles to assembly for the schedule's own target, and runs nothing."""

    enlarged: dict[int, Region] | None = None
    """As a `CountJob` found them, which spares this job a lowering."""

    function = "counting:read_machine_code"


@dataclass(frozen=True)
class TraceJob(Job[Arrays]):
    """Writes the trace to the worker's standard output."""

    keep_outputs: bool = False
    """Also run untraced, and return the outputs."""
    probe_inlined: bool = True
    """Have inlined Funcs emit events, which reorders the loads within a statement."""
    most_values: int | None = None
    """It refuses to trace more."""

    function = "trace:trace"
    threads = 1


class RealizeJob(Job[Arrays]):
    """Runs untraced, on one thread."""

    function = "realize:realize"
    threads = 1


def needs_more_room(own: Room, other: Room) -> bool:
    return len(own) == len(other) and any(map(operator.gt, own, other))


@dataclass
class Results:
    outputs: dict[Filling, Arrays]
    floats: set[tuple[int, int]]
    """The code and bits of each float type that the pipeline computes in."""
    regroups: bool
    """It takes the terms of a reduction in another order than they were written in."""
    room: Room
    frames: Frames
    refusal: str = ""
    """Why it did not run on all the noise."""


def fillings_for(setup: Setup, earlier: Sequence[Results]) -> tuple[Filling, ...]:
    """The real size gets the tamer of those that ran at smaller ones. Others search for noise."""
    taken = [each.outputs for each in earlier] if setup.purpose == "real" else []
    tame = (each for outputs in taken[:1] for each in outputs if each.kind != "floats")
    return tuple(each for each in tame if all(each in outputs for outputs in taken))


@dataclass(frozen=True)
class CheckJob(Job[None]):
    """Runs untraced on several inputs and sizes with one compile, on enough threads for a race to
    show. It pickles each size's `Results` to its standard output, where a crash cannot lose them.
    """

    fillings: tuple[Filling, ...] = ()
    """By default the sample, and each kind of noise as wide as the pipeline accepts."""
    further: tuple[Setup, ...] = ()
    """It goes on to these, and stops at the first that needs other code."""

    function = "realize:check"
    threads = _RACING_THREADS


@dataclass(frozen=True)
class ExactJob(Job[dict[Filling, Arrays]]):
    """Runs in float64, and on noise, with a fixed result for each overflow."""

    fillings: tuple[Filling, ...] = ()

    function = "realize:run_exactly"
    threads = _RACING_THREADS


class Timed(NamedTuple):
    size: tuple[int, ...]
    turns: list[list[float]]
    """The seconds of each run in each turn. A schedule for another kind of machine has none."""
    shares: dict[tuple[str, ...], float]
    """Of the time, for each Func or each group of fused ones."""
    memoizes: bool


class TimeJob(Job[Timed]):
    """Runs only in the turns that the parent gives it."""

    function = "timing:time_in_turns"


class Yardsticks(NamedTuple):
    floor_seconds: float
    floats_per_second: float


@dataclass(frozen=True)
class YardstickJob(Job[Yardsticks]):
    """Takes turns as a `TimeJob` does, but only moves bytes, and then only multiplies and adds."""

    read: int = 0
    written: int = 0

    function = "timing:time_yardsticks"
