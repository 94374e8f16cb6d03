"""The worker process: does one job, with nothing but the trace on its standard output."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import pickle
import shutil
import sys
import time
import traceback
from pathlib import Path
from typing import TYPE_CHECKING

import halide as hl

from harness import wording
from harness.errors import BadInput, HarnessError, PipelineFailed
from harness.limits import PHASE_SECONDS
from harness.spec.declare import Code
from harness.spec.loading import list_pipelines, load_algorithms, variants_of
from harness.spec.origin import AUTO_PREFIX, automatic_variant
from harness.subject import atomics
from harness.subject.targets import with_tracing, without_gpu, without_tracing
from harness.trace.names import plain_names
from harness.trace.notes import RemarkNote, RunNote
from harness.workers import blame, jobs
from harness.workers.dependencies import FilesRead
from harness.workers.jobs import Job, Outcome
from harness.workers.lifetimes import keep_arrays_alive

if TYPE_CHECKING:
    from harness.workers.building import Built

_TIMING_SECONDS, _FEWEST_TIMINGS, _MOST_TIMINGS = 0.3, 7, 201


def main() -> None:
    folder = Path(sys.argv[1])
    # The trace keeps the pipe to itself: whatever is printed goes to the log.
    trace_descriptor = os.dup(1)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    worker = _Worker(pickle.loads((folder / jobs.JOB_FILE).read_bytes()), folder, trace_descriptor)
    try:
        worker.work()
    except (Exception, SystemExit) as error:
        worker.outcome.error = worker.explain(error)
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
        self._enter("building")
        target = self._prepare_halide()
        sys.argv = [str(job.origin.path or "")]
        if job.task == "list":
            self.outcome.listings = list_pipelines(job.origin)
            return

        # Listing needs no numpy, which these import.
        from harness.workers.autoscheduling import autoschedule
        from harness.workers.building import build

        (algorithm, *_), _ = load_algorithms(job.origin)
        variants = {variant.name: variant for variant in variants_of(algorithm)}
        variant = variants.get(job.variant) or automatic_variant(
            job.variant.removeprefix(AUTO_PREFIX)
        )
        self._code = variant.code if variant.code.source else algorithm.code
        built = build(algorithm, variant, job.request, target, timed=job.task == "time")
        self.outcome.size = built.size

        self._enter("compiling")
        if variant.name.startswith(AUTO_PREFIX) and not job.request.at_root:
            autoschedule(built, variant.name.removeprefix(AUTO_PREFIX), target)
        if job.task == "trace":
            run = RunNote(
                algorithm.name, variant.name, list(built.size), cache_bytes=algorithm.cache
            )
            try:
                self._trace(built, target, run, variant.code.summary)
            except hl.HalideError as error:
                if not atomics.is_tracing_bug(error):
                    raise
                with atomics.unguarded():
                    plain = build(algorithm, variant, job.request, target, timed=False)
                plain.remarks.append(atomics.REMARK)
                self._trace(plain, target, run, variant.code.summary)
        if job.task != "trace" or job.keep_outputs:
            self._realize(built, target)

    def _prepare_halide(self) -> hl.Target:
        keep_arrays_alive()
        # Everything is traced anyway, and the untraced runs must really be untraced.
        for name in ("trace_loads", "trace_stores", "trace_realizations"):
            setattr(hl.Func, name, lambda func: func)
        hl.ImageParam.trace_loads = lambda _: None

        os.environ.pop("HL_TRACE_FILE", None)
        host = hl.get_host_target()
        if self._job.request.portable:
            features = "-sse41" if host.arch == hl.TargetArch.X86 else ""
            portable = "-".join([*host.to_string().split("-")[:3], f"strict_float{features}"])
            os.environ["HL_JIT_TARGET"] = os.environ["HL_TARGET"] = portable
            hl.get_host_target = lambda: hl.Target(portable)
        target = without_gpu(without_tracing(hl.get_jit_target_from_environment()))
        strict = self._job.request.strict
        return target.with_feature(hl.TargetFeature.StrictFloat) if strict else target

    def _trace(self, built: Built, target: hl.Target, run: RunNote, caption: str) -> None:
        from harness.workers.binding import bind_buffers
        from harness.workers.describing import buffer_note, describe
        from harness.workers.hooks import find_hooks

        description = describe(built.pipeline, target, run, built.written)
        description.code.caption = caption
        for note in description.structure.funcs if atomics.REMARK in built.remarks else ():
            note.races = False  # Only the stand-in for the atomic update allows them.
        if racing := [note.name for note in description.structure.funcs if note.races]:
            built.remarks.append(
                f"{wording.listing([*plain_names(racing).values()])} allows race conditions. "
                "A trace has one thread, and a race that it hides may strike on any other run."
            )
        description.code.source = built.source
        hooks = find_hooks(self._descriptor)
        description.prepare(hooks)
        buffers = bind_buffers(built, description.structure.parameters, with_tracing(target))

        self._enter("running")
        if self._job.request.encoding == "binary":
            pipe = Path(f"/dev/fd/{self._descriptor}")
            os.environ["HL_TRACE_FILE"] = str(pipe if pipe.exists() else self._spilled_trace)
        # Without hooks, Halide prints text events through sys.stdout, along with hl.print.
        pipe_text = os.fdopen(self._descriptor, "w", 1, "utf-8", closefd=False)
        unhooked_text = hooks is None and self._job.request.encoding == "text"
        with (
            contextlib.redirect_stdout(pipe_text if unhooked_text else sys.stdout),
            description.running(hooks) as closing,
        ):
            closing += [buffer_note(output.name(), buffer) for output, buffer in buffers]
            closing += map(RemarkNote, built.remarks)
            built.pipeline.realize([buffer for _, buffer in buffers], with_tracing(target))

    def _realize(self, built: Built, target: hl.Target) -> None:
        from harness.subject.structure import read_structure
        from harness.workers.binding import bind_buffers, output_arrays
        from harness.workers.describing import GPU_MESSAGE

        self._enter("compiling")
        structure = read_structure(built.pipeline)
        if structure.uses_gpu:
            raise PipelineFailed(GPU_MESSAGE)
        bound = bind_buffers(built, structure.parameters, target)
        buffers = [buffer for _, buffer in bound]
        self._enter("running")
        built.pipeline.realize(buffers, target)
        self.outcome.outputs = output_arrays(built, bound)
        if self._job.task != "time":
            return
        seconds = self.outcome.seconds
        while len(seconds) < (_MOST_TIMINGS if sum(seconds) < _TIMING_SECONDS else _FEWEST_TIMINGS):
            start = time.perf_counter()
            built.pipeline.realize(buffers, target)
            seconds.append(time.perf_counter() - start)

    def explain(self, error: BaseException) -> HarnessError:
        """The user's error with the line that caused it, and no traceback of ours."""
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
        message = str(error).removeprefix("Error: ").strip()
        if not isinstance(error, hl.HalideError):
            message = f"{type(error).__name__}: {message}"
        if not place and self._phase != "running":
            place = blame.quote_likeliest(self._code, message)
        return PipelineFailed(message + place)

    def finish(self) -> None:
        faulthandler.cancel_dump_traceback_later()
        if self._files_read:
            self.outcome.files_read = self._files_read.paths()
        if self._spilled_trace.exists():  # Where there is no /dev/fd, as on Windows.
            with (
                self._spilled_trace.open("rb") as spilled,
                os.fdopen(self._descriptor, "wb") as pipe,
            ):
                shutil.copyfileobj(spilled, pipe)
        (self._folder / jobs.OUTCOME_FILE).write_bytes(pickle.dumps(self.outcome))
