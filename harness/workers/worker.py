"""The worker process: does one job, with nothing but the trace on its standard output."""

from __future__ import annotations

import faulthandler
import os
import pickle
import re
import shutil
import sys
import threading
import traceback
from functools import cache
from pathlib import Path
from typing import NoReturn

import halide as hl

from harness.compiler import hooks, targets
from harness.errors import BadInput, HarnessError, InternalError, PipelineFailed
from harness.interpreters import take_standard_input, take_stream
from harness.jobs import kinds as jobs
from harness.jobs.kinds import Job, Outcome, Surroundings, Turn
from harness.jobs.realize import float_reductions, float_types
from harness.jobs.shape import shape_of
from harness.jobs.timing import take_turns, wait_for_turns
from harness.jobs.trace import trace
from harness.limits import PHASE_SECONDS
from harness.sources import blame, causes, sizes
from harness.sources.autoschedulers import autoschedule
from harness.sources.buffers import bind_buffers, output_arrays
from harness.sources.building import Built, build
from harness.sources.lifetimes import keep_arrays_alive
from harness.sources.loading import list_pipelines, load_algorithms, variants_of
from harness.sources.other_machines import bring_to_the_host
from harness.sources.places import note_places
from harness.spec.declare import Code
from harness.spec.origin import AUTO_PREFIX, automatic_variant
from harness.subject.subject import carrier
from harness.trace.notes import RunNote
from harness.workers.dependencies import FilesRead

_OUT_OF_BOUNDS = re.compile(r"is accessed at|constraints on|do not cover")


@cache
def warm_up(portable: bool) -> None:
    """Have Halide make its runtime, which is most of a first compile. The runtime's target sets
    the alignment of heap blocks.
    """
    target = targets.portable() if portable else hl.get_host_target()
    carrier().compile_jit(target)
    hooks.find_hooks()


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
    log = os.open(folder / jobs.LOG_FILE, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    trace_descriptor = take_stream(1, log)
    os.dup2(log, 2)
    sys.stdout = sys.stderr
    with (folder / jobs.JOB_FILE).open("rb") as stream:
        surroundings: Surroundings = pickle.load(stream)
        surroundings.enter()
        worker = _Worker(pickle.load(stream), folder, trace_descriptor)
    try:
        worker.work()
    except (Exception, SystemExit) as error:
        worker.outcome.error = worker.explain(error)
        worker.outcome.error.worker_traceback = traceback.format_exc()
    worker.finish()
    sys.stderr.flush()
    os._exit(0)  # Threads or exit handlers of the user's must not keep the parent waiting.


class _Worker:
    def __init__(self, job: Job, folder: Path, trace_descriptor: int) -> None:
        self.outcome = Outcome()
        self._job = job
        self._folder = folder
        self._descriptor = trace_descriptor
        self._stack_file = (folder / jobs.STACK_FILE).open("w")
        self._spilled_trace = folder / "trace"
        self._phase = ""
        self._code = Code()
        self._is_generator = False
        self._built: Built | None = None
        self._files_read = FilesRead(folder) if job.request.note_files else None

    def _enter(self, phase: str) -> None:
        """Start a phase's clock. The watchdog is a C thread, so it needs no GIL."""
        self._phase = phase
        (self._folder / jobs.PHASE_FILE).write_text(phase)
        seconds = self._job.request.limits.timeout or PHASE_SECONDS[phase]
        faulthandler.dump_traceback_later(seconds, exit=True, file=self._stack_file)

    def work(self) -> None:
        job = self._job
        faulthandler.enable(self._stack_file)
        if job.task != "list":
            warm_up(portable=job.request.portable)
        self._enter("building")
        written_for, target, foreign = self._prepare_halide()
        sys.argv = [str(job.origin.path or "")]
        if job.task == "list":
            self.outcome.listings = list_pipelines(job.origin, job.request.sweeps)
            return

        (algorithm, *_), _ = load_algorithms(job.origin)
        variants = {variant.name: variant for variant in variants_of(algorithm, job.request.sweeps)}
        autoscheduler = job.variant.removeprefix(AUTO_PREFIX)
        variant = variants.get(job.variant) or automatic_variant(autoscheduler)
        self._code = variant.code if variant.code.source else algorithm.code
        self._is_generator = algorithm.is_generator
        printed = os.lseek(2, 0, os.SEEK_END)

        def build_at(size: tuple[int, ...] | None) -> Built:
            os.ftruncate(2, printed)  # Keep only what the last build prints.
            self._enter("building")
            built = self._built = build(algorithm, variant, job.request, written_for, size)
            if job.task != "shape":  # That is of the code which ships, and needs no run.
                bring_to_the_host(built, foreign)
            self._enter("compiling")
            return built

        purpose: sizes.Purpose = "picture"
        if job.task == "counted_size":
            purpose = "counted"
        elif job.task == "time" and not job.request.size:
            purpose = "real"
        built = self._built = sizes.build_for(purpose, build_at, job.request, target)
        self.outcome.size, self.outcome.full_size = built.size, built.full_size
        self.outcome.least_size = sizes.least_size(built)
        if job.task.endswith("_size"):
            return
        autoschedule(built)
        if job.task == "shape":
            self.outcome.shape = shape_of(built)
            return
        if job.task == "trace":
            if job.request.encoding == "binary":
                pipe = Path(f"/dev/fd/{self._descriptor}")
                os.environ["HL_TRACE_FILE"] = str(pipe if pipe.exists() else self._spilled_trace)
            run = RunNote(algorithm.name, variant.name, [*built.size], cache_bytes=algorithm.cache)
            run.from_cpp = bool(job.origin.path and job.origin.path.suffix == ".hlpipe")
            trace(
                built,
                target,
                run,
                self._descriptor,
                job.request.as_format_1,
                lambda: self._enter("running"),
            )
        if job.task != "trace" or job.keep_outputs:
            native = not (foreign or built.subject.for_gpu)
            self._realize(built, target, timed=job.task == "time" and native)

    def _prepare_halide(self) -> targets.Targets:
        keep_arrays_alive()
        os.environ.pop("HL_TRACE_FILE", None)
        request, host = self._job.request, hl.get_host_target()
        named = request.target or os.environ.get("HL_JIT_TARGET")
        if request.portable:
            host, named = targets.portable(), request.target
            hl.get_host_target = lambda: hl.Target(host.to_string())
        chosen = targets.choose(named, host)
        if named or request.portable:
            # A pipeline function asks Halide for its target, and may also run Funcs of its own.
            written_for = os.environ["HL_TARGET"] = chosen.written_for.to_string()
            hl.get_jit_target_from_environment = lambda: hl.Target(written_for)
            os.environ["HL_JIT_TARGET"] = chosen.compiled_for.to_string()
        if request.strict:
            chosen.compiled_for.set_feature(hl.TargetFeature.StrictFloat)
        return chosen

    def _realize(self, built: Built, target: hl.Target, timed: bool) -> None:
        self._enter("compiling")
        pipeline = built.subject.untraced
        outputs = bind_buffers(built, pipeline, target)
        buffers = [buffer for _, buffer in outputs]
        self._enter("running")
        pipeline.realize(buffers, target)
        self.outcome.float_types = float_types(built.subject)
        self.outcome.float_reductions = float_reductions(built.subject, outputs)
        if timed:
            turns = wait_for_turns(self._folder, self._descriptor, self._begin_turn)
            take_turns(built, buffers, target, turns, self.outcome)
        self.outcome.outputs = output_arrays(built, outputs)

    def _begin_turn(self, turn: Turn | None) -> None:
        """No clock runs while others have theirs."""
        if turn is None:
            faulthandler.cancel_dump_traceback_later()
        else:
            self._enter("compiling" if turn == "compile for the profiler" else "running")

    def explain(self, error: BaseException) -> HarnessError:
        """The user's error with the line that caused it."""
        frames = traceback.extract_tb(error.__traceback__)
        place = blame.quote_innermost((frame.filename, frame.lineno or 0) for frame in frames[::-1])
        if isinstance(error, SyntaxError):
            place = blame.quote_line(
                error.filename or str(self._job.origin.path), error.lineno or 1
            )
            return BadInput(f"SyntaxError: {error.msg}{place}")
        if isinstance(error, HarnessError):
            return type(error)(f"{error}{place}")
        if isinstance(error, SystemExit):
            return PipelineFailed(f"The pipeline's code called sys.exit({error.code!r}).{place}")
        message = str(error).removeprefix("Error: ").strip() or "Halide failed, and gave no reason."
        if not isinstance(error, hl.HalideError):
            message = f"{type(error).__name__}: {message}"
            # Once the pipeline is built, no code of the user's runs.
            if self._phase != "building" and not isinstance(error, MemoryError | OSError):
                return InternalError(message)
        if built := self._built:
            note_places(built.subject.funcs, built.variables, built.codes)
            if _OUT_OF_BOUNDS.search(message):
                place += sizes.too_small(built) or causes.reach(message, built.subject.funcs)
            elif not place and self._phase != "running":
                place = causes.illegal_directive(message, built.subject.funcs)
            message = causes.with_plain_names(message, built.subject.funcs)
        if not place and self._phase != "running":
            place = blame.quote_header(self._code)
        if self._is_generator:
            place += causes.open_parameter(message)
        if "autosched" in (message + place).lower() and AUTO_PREFIX not in self._job.variant:
            place += f"\nTo give it an autoscheduler, add: -s {AUTO_PREFIX}Mullapudi2016"
        return PipelineFailed(message + place)

    def finish(self) -> None:
        faulthandler.cancel_dump_traceback_later()
        if self._files_read:
            self.outcome.files_read = self._files_read.paths(missing=bool(self.outcome.error))
        if self._spilled_trace.exists():  # Where there is no /dev/fd, as on Windows.
            with (
                self._spilled_trace.open("rb") as spilled,
                os.fdopen(self._descriptor, "wb") as pipe,
            ):
                shutil.copyfileobj(spilled, pipe)
        (self._folder / jobs.OUTCOME_FILE).write_bytes(pickle.dumps(self.outcome))
