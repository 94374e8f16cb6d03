"""What every job has at hand in its worker: its targets, its clock, and its variant built."""

from __future__ import annotations

import math
import os
import re
import shlex
import sys
import traceback
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

import halide as hl

from harness.compiler import hooks, targets
from harness.cpp import bridge
from harness.cpp.declaring import CppGenerator
from harness.errors import BadInput, HarnessError, InternalError, PipelineFailed
from harness.jobs.kinds import SLOW_COMPILE_FILE, Job
from harness.schedule.directives import Plan
from harness.sources import causes, sizes
from harness.sources.building import Built, build, on_the_host
from harness.sources.loading import fresh_copies
from harness.sources.places import note_lines
from harness.sources.plans import fitted_to, fused_splits, with_plan
from harness.sources.python_calls import keep_arrays_alive
from harness.spec.declare import Algorithm, Code
from harness.spec.origin import AUTO_PREFIX
from harness.spec.request import Setup
from harness.subject.identity import Identity
from harness.subject.subject import carrier

# The errors in Halide's runtime/errors.cpp that a fold, a bound or a split's factor causes.
_BY_A_DIRECTIVE = re.compile(r"\bfold|^Bounds given for|allocation bound|^In schedule for func")
_OUT_OF_BOUNDS = re.compile(r"is accessed at|constraints on|do not cover")


@cache
def warm_up(portable: bool) -> None:
    """Have Halide make its runtime, which is most of a first compile. The runtime's target sets
    the alignment of heap blocks.
    """
    target = targets.portable() if portable else hl.get_host_target()
    carrier().compile_jit(target)
    hooks.find_hooks()


def _is_too_wide(plan: Plan, built: Built) -> bool:
    is_smaller = math.prod(built.size) < math.prod(plan.size)
    return bool((is_smaller and fused_splits(plan)) or sizes.too_small(built))


class Workbench:
    def __init__(
        self, job: Job[Any], folder: Path, output: int, on_phase: Callable[[str | None], None]
    ) -> None:
        self.folder = folder
        self.output = output
        """The descriptor of the pipe to the parent."""
        self.targets: targets.Targets
        self.algorithm: Algorithm | None = None
        self._job = replace(job, request=job.request.without(job.variant.origin.params_of_others))
        self._on_phase = on_phase
        self._phase: str | None = None
        self._code = Code()
        self._built: Built | None = None
        self._copies = fresh_copies(job.variant, self._job.request.sweeps)

    def enter(self, phase: str | None) -> None:
        """Start the clock of building, compiling or running, or with None, stop it."""
        self._phase = phase
        self._on_phase(phase)

    def prepare(self) -> None:
        """Make this process look to the user's code like a script on the chosen target."""
        self.enter("building")
        keep_arrays_alive()
        os.environ.pop("HL_TRACE_FILE", None)
        sys.argv = [str(self._job.variant.origin.path or "")]
        request, host = self._job.request, hl.get_host_target()
        if request.cxxflags is not None:
            os.environ["CXXFLAGS"] = shlex.join(request.cxxflags)
        own = request.target or self._job.variant.target
        named = own or os.environ.get("HL_JIT_TARGET")
        if request.portable:
            host, named = targets.portable(), own
            hl.get_host_target = lambda: hl.Target(host.to_string())
        chosen = self.targets = targets.choose(named, host)
        if named or request.portable:
            # A pipeline function asks Halide for its target, and may also run Funcs of its own.
            written_for = os.environ["HL_TARGET"] = chosen.written_for.to_string()
            hl.get_jit_target_from_environment = lambda: hl.Target(written_for)
            os.environ["HL_JIT_TARGET"] = chosen.compiled_for.to_string()
        if self._job.setup.shipped:
            warm_up(portable=request.portable)  # While the host is still this machine.
            hl.get_host_target = lambda: hl.Target(chosen.written_for.to_string())
        if self._job.setup.strict:
            chosen.compiled_for.set_feature(hl.TargetFeature.StrictFloat)

    def build(self, to_run: bool = True) -> Built:
        """The job's variant, scheduled and at its size. Unless it is to run, a schedule for
        another kind of machine stays as it was written.
        """
        job, (written_for, compiled_for, foreign) = self._job, self.targets
        self.enter(None)
        warm_up(portable=job.request.portable)
        self.enter("building")
        algorithm, variant = next(self._copies)
        copies = chain([(algorithm, variant)], self._copies)
        if isinstance(algorithm.function, CppGenerator):
            self.enter("compiling")  # A project's sources may need more than a build's time.
            bridge.generator_names(algorithm.function)
        self.algorithm = algorithm
        self._code = variant.code if variant.code.source else algorithm.code
        printed = os.lseek(2, 0, os.SEEK_END)

        def build_at(size: tuple[int, ...] | None, plan: Plan | None = job.variant.plan) -> Built:
            os.ftruncate(2, printed)  # Keep only what the last build prints.
            self.enter("building")
            options = job.request, job.setup, written_for, size
            algorithm, variant = next(copies)
            self._built = build(
                algorithm, variant, *options, for_plan=bool(plan and not plan.amends)
            )
            if plan is not None:
                self._built = with_plan(self._built, plan)
            if to_run:
                self._built = on_the_host(self._built, foreign)
            advice = causes.what_to_store(self._built.subject.funcs, self._built.names)
            (self.folder / SLOW_COMPILE_FILE).write_text(advice, "utf-8")
            self.enter("compiling")
            return self._built

        self._built = sizes.build_for(job.request, job.setup, build_at, compiled_for)
        plan = job.variant.plan
        if plan and job.variant.name.startswith(AUTO_PREFIX) and _is_too_wide(plan, self._built):
            guarded = partial(build_at, plan=fitted_to(plan, self._built.size))
            self._built = sizes.build_for(job.request, job.setup, guarded, compiled_for)
            self._built.remarks.append(
                "The schedule is for the real size, and its splits are larger than this one. "
                "They were guarded or cut to fit."
            )
        return self._built

    def build_on(self, compiled: Built, setup: Setup) -> Built | None:
        """The variant for another setup, if the code of an earlier build can run it."""
        self._job = replace(self._job, setup=setup)
        try:
            built = self.build()
            if not Identity(compiled.subject, {}).take_buffers_of(Identity(built.subject, {})):
                return None
        except (Exception, SystemExit):  # Only a new process tells if it failed for being a second.
            return None
        self._built = replace(
            built,
            subject=compiled.subject,
            variables=compiled.variables,
            observed=compiled.observed,
        )
        return self._built

    def explain(self, error: BaseException) -> HarnessError:
        """The user's error with the line that caused it."""
        frames = traceback.extract_tb(error.__traceback__)
        place = causes.quote_innermost(
            (frame.filename, frame.lineno or 0) for frame in frames[::-1]
        )
        if isinstance(error, SyntaxError):
            place = causes.quote_line(
                error.filename or str(self._job.variant.origin.path), error.lineno or 1
            )
            return BadInput(f"SyntaxError: {error.msg}{place}")
        if isinstance(error, HarnessError):
            return type(error)(f"{error}{place}")
        if isinstance(error, SystemExit):
            return PipelineFailed(f"The pipeline's code called sys.exit({error.code!r}).{place}")
        message = causes.reason(error)
        if not isinstance(error, hl.HalideError):
            message = f"{type(error).__name__}: {message}"
            # Once the pipeline is built, no code of the user's runs.
            if self._phase != "building" and not isinstance(error, MemoryError | OSError):
                return InternalError(message)
        if built := self._built:
            note_lines(built.subject.funcs, built.observed.calls)
            if _OUT_OF_BOUNDS.search(message):
                place += sizes.too_small(built) or causes.reach(
                    message, built.subject.funcs, built.names
                )
            elif not place and (self._phase != "running" or _BY_A_DIRECTIVE.search(message)):
                place = causes.illegal_directive(message, built.subject.funcs)
            message = causes.with_plain_names(message, built.subject.funcs)
        if not place and self._phase != "running":
            place = causes.quote_header(self._code)
        if self.algorithm and self.algorithm.is_generator:
            place += causes.open_parameter(message)
        if "autosched" in (message + place).lower() and AUTO_PREFIX not in self._job.variant.name:
            place += f"\nTo give it an autoscheduler, add: -s {AUTO_PREFIX}Mullapudi2016"
        return PipelineFailed(message + place)
