"""Runs a program that knows nothing of the harness, and reads the trace of all its pipelines."""

from __future__ import annotations

import io
import json
import os
import pickle
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from harness import wording
from harness.compiler.nodes import blank_pipeline
from harness.compiler.schema import decode, encode
from harness.cpp import compiling, sightings
from harness.cpp.declaring import SUFFIXES, Recipe, words_of
from harness.cpp.sightings import Sighting
from harness.errors import BadInput
from harness.jobs.kinds import TraceJob
from harness.limits import Limits
from harness.recording.journal import Entry, Journal
from harness.recording.repeats import DistinctRun, distinct_runs
from harness.schedule.calls import FileLine
from harness.schedule.names import plain_name
from harness.spec.declare import Algorithm
from harness.spec.origin import Origin, VariantRef
from harness.spec.request import Frames, Request, Setup
from harness.trace.model import Trace
from harness.trace.runs import Runs, read_runs
from harness.workers.pool import Workers
from harness.workers.processes import describe_exit, kill_tree, signals_deferred

_COMPILES = re.compile(r"_ZN6Halide\d+(?:Func|Pipeline)\d+(?:compile_jit|infer_input_bounds)E\w+")
_NOT_THE_PROGRAMS = re.compile(r"/(usr/)?lib(64)?/.*|.*/(libHalide[^/]*|recorder\.so)")
_Stack = Sequence[tuple[str, int]]
"""A file and an address in it for each frame, innermost first. The program's own file is ""."""


def record(command: Sequence[str], limits: Limits, quiet: bool) -> tuple[Runs, int]:
    """The program's runs and exit status. `quiet` sends its standard output to standard error."""
    # Each run has a budget, and what is past it costs no memory, so the stream needs no limit.
    limits = replace(limits, trace_bytes=sys.maxsize)
    with tempfile.TemporaryDirectory(prefix="halide-viz-") as folder:
        journal = Journal.begin(Path(folder), encode(blank_pipeline()), limits.runs)
        program = _built(command[0], journal.folder)
        environment, obstacle = _environment(program, journal.folder)
        arguments, trace_file = [program, *command[1:]], journal.folder / "trace"
        runs, status = _run_program(arguments, environment, trace_file, limits, quiet)
        if status < 0 and -status != signal.SIGINT:  # As the shell would have said.
            _say(f"{program_name(command)} {describe_exit(status)}.")
        if obstacle and runs.count:
            _say(
                f"{obstacle}. So these runs have only Halide's own trace, without memory, tasks, "
                "recomputation, inlined Funcs or advice, and the program ran slowly."
            )
        entries, observed = journal.entries(), ""
        if not obstacle:
            entries, observed = _with_lines(entries, journal, program)
            if entries and not any(each.frames[0][1] for each in entries):
                _say(f"{program_name(command)} has no lines of source to show. Build it with -g.")
        unpacked = Counter((e.place(), e.error) for e in entries if e.error and not e.file)
        for place, reason in unpacked:
            _say(f"{place}: {reason.splitlines()[0]}")
        runs.accounted_for += unpacked.total()
        wanted = distinct_runs(journal, entries)[: limits.runs - len(runs.traces)]
        with Workers() as workers:
            traces = workers.each(
                lambda each: _trace(workers, journal, each, observed, limits), wanted
            )
            for each, trace in zip(wanted, traces, strict=True):
                if trace:
                    trace.number = runs.count + each.number
                    runs.traces.append(trace)
                runs.accounted_for += each.count - (trace is not None)
        runs.count += len(entries)
    return runs, status if status >= 0 else 128 - status


def _built(program: str, folder: Path) -> str:
    """A C++ source file is built, in this folder. Any other program stays as it is."""
    if not program.endswith(SUFFIXES):
        return program
    if not Path(program).is_file():
        raise BadInput(f"There is no file {program}.")
    recipe = Recipe.of(Path(program).absolute(), words_of("CXXFLAGS"))
    (folder / "bin").mkdir()
    return str(compiling.program(recipe.with_flags(defaults=["-g1"]), folder / "bin"))


def _environment(program: str, folder: Path) -> tuple[dict[str, str], str]:
    """What to add to the program's, and why it cannot have our C++ recorder, if it cannot."""
    journal = {"HALIDE_VIZ_JOURNAL": str(folder)}
    try:
        return journal | _preloading(program, folder), ""
    except BadInput as error:
        obstacle = str(error).removesuffix(".")
    # Then Halide traces what it compiles. A Python script takes that back, and uses the journal.
    tracing = {
        "HL_TRACE_FILE": str(folder / "trace"),
        "HL_JIT_TARGET": f"{os.environ.get('HL_JIT_TARGET') or 'host'}-trace_all",
        "HL_NUM_THREADS": "1",
    }
    python_path = [str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH", "")]
    python = {
        "PYTHONPATH": os.pathsep.join(filter(None, python_path)),
        "HALIDE_VIZ_CHANGED": json.dumps({k: (os.environ.get(k), v) for k, v in tracing.items()}),
    }
    return journal | tracing | python, obstacle


def _preloading(program: str, folder: Path) -> dict[str, str]:
    """Gets `cpp/recorder.cpp` into a program, or raises BadInput with the reason why not."""
    if sys.platform != "linux":
        raise BadInput("halide-viz can get into a C++ program only on Linux")
    linked = sightings.binutils("ldd", shutil.which(program) or program)
    if not (found := re.search(r"libHalide\S* => (.*) \(", linked)):
        raise BadInput(f"{Path(program).name} does not itself link a shared Halide")
    halide = Path(found[1]).resolve()
    header = halide.parents[1] / "include/HalideRuntime.h"
    text = header.read_text(errors="replace") if header.exists() else ""
    if not (".so.21" in halide.name or "#define HALIDE_VERSION_MAJOR 21\n" in text):
        raise BadInput(f"{halide} is not of Halide 21")
    if re.search(r"[ :]", str(folder)):
        raise BadInput(f"LD_PRELOAD cannot name a file in {folder.parent}. Set another $TMPDIR")
    compilers = (f"COMPILER({each})" for each in _COMPILES.findall(sightings.halide_symbols()))
    flags = sightings.watching_flag(), f"-DCOMPILERS={' '.join(compilers)}"
    # It is linked to no Halide, since it must use the program's.
    recorder = compiling.own_library("recorder.cpp", flags, ["-ldl"], folder)
    (folder / "seen").touch()
    theirs = os.environ.get("LD_PRELOAD", "")
    return {
        "LD_PRELOAD": f"{theirs} {recorder}",
        "HALIDE_VIZ_THEIR_PRELOAD": theirs,
        # AddressSanitizer would refuse to start behind another library.
        "ASAN_OPTIONS": f"verify_asan_link_order=0:{os.environ.get('ASAN_OPTIONS', '')}",
    }


def _with_lines(
    entries: Sequence[Entry], journal: Journal, program: str
) -> tuple[list[Entry], str]:
    """The entries with lines in place of addresses, and the program's `Observed` as JSON."""
    calls = [call for call in journal.lines("seen") if not _is_halides_own(call[0])]
    stacks: list[_Stack] = [each[0] for each in (*entries, *calls)]
    addresses = defaultdict(set)
    for file, address in (frame for stack in stacks for frame in stack):
        addresses[file].add(address)
    places = {
        file: sightings.places(file or shutil.which(program) or program, own)
        for file, own in addresses.items()
        if not _NOT_THE_PROGRAMS.fullmatch(file)
    }

    def frames_of(stack: _Stack) -> tuple[FileLine, ...]:
        return tuple(place for file, at in stack for place in places.get(file, {}).get(at, ()))

    seen = [
        Sighting(method, name, number, stack[0][1], frames)
        for stack, method, name, number in calls
        if (frames := frames_of(stack))
    ]
    observed, _ = sightings.observe(seen)
    located = [each._replace(frames=frames_of(each.frames) or [(program, 0)]) for each in entries]
    return located, json.dumps(observed._replace(runs_funcs=True))


def _is_halides_own(stack: _Stack) -> bool:
    """Whether Halide made a call itself, as it makes a `split` for a `tile`."""
    callers = (Path(file).name for file, _ in stack if not file.endswith("/recorder.so"))
    return next(callers, "").startswith("libHalide")


def _trace(
    workers: Workers, journal: Journal, distinct: DistinctRun, observed: str, limits: Limits
) -> Trace | None:
    """Run a program's pipeline again, in a worker. What it prints there is a repeat."""
    run, traces = distinct.first, list[Trace]()
    packed = replace(journal.read(run.file), caption=run.place())
    packed.observed = observed or packed.observed
    output = decode(packed.pipeline).output_names[0]
    title, failure = plain_name(output), run.error
    refusal = f"{run.place()}: cannot trace {title}:"
    if 0 in run.size and not failure:
        _say(f"{refusal} Its output has no points.")
        return None
    origin = Origin(pickled=pickle.dumps(Algorithm.of_built(title, packed)))
    request = Request(tuple(run.size), target=run.gpu_target, limits=limits)
    job = TraceJob(VariantRef(origin, "default"), request, Setup(frames=Frames()))
    outcome = workers.run(job, lambda stream: traces.extend(read_runs(stream, limits).traces))
    # A worker makes up an input that is missing, so its copy may run where the script's did not.
    if failure and not (traces and traces[0].failure and 0 not in run.size):
        _say(f"{refusal} The program's own call failed: {failure.splitlines()[0]}")
        return None
    if not traces:
        _say(f"{refusal} {outcome.error}")
        return None
    if outcome.died:
        traces[0].gaps.append(str(outcome.error))
    if run.run_seconds is None:
        traces[0].remarks.append("The program ended during this run. The figures are of a copy.")
    if any(func.note and func.note.memoized for func in traces[0].funcs):
        traces[0].remarks.append(
            "This copy of the run starts with an empty memoize cache. The program's own run may "
            "have found values there, and computed less."
        )
    if distinct.stale:
        traces[0].remarks.append(
            "The program changed this pipeline after compiling it, and Halide ran the earlier "
            "code. These are the figures of the new code, which a new Pipeline would run."
        )
    note = traces[0].note
    note.schedule, note.identical_runs, note.times = None, distinct.count, distinct.times
    traces[0].name = note.pipeline = note.names.shown(output)
    note.place = f"line {line}" if (line := run.frames[0][1]) else ""
    return traces[0]


def _say(text: str) -> None:
    sys.stderr.write(f"halide-viz: {wording.printable(text)}\n")


def _run_program(
    command: Sequence[str], environment: dict[str, str], path: Path, limits: Limits, quiet: bool
) -> tuple[Runs, int]:
    """Read what Halide itself writes, for the programs that are not Python scripts.

    They get a path, and not a descriptor, so that their own child processes can open it.
    """
    if sys.platform == "win32":  # No FIFOs: read the file once the program is done.
        path.touch()
        with _program(command, environment, quiet) as program:
            status = program.wait()
        with path.open("rb") as stream:
            return read_runs(stream, limits), status
    os.mkfifo(path)
    reading = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    with open(reading, "rb") as stream, path.open("wb") as held_open:  # noqa: PTH123
        os.set_blocking(reading, True)
        with _program(command, environment, quiet) as program:

            def close_after_exit() -> None:
                program.wait()
                held_open.close()

            closer = threading.Thread(target=close_after_exit, daemon=True)
            closer.start()
            runs = _read_to_the_end(stream, limits)
            closer.join()
            return runs, program.wait()


def _read_to_the_end(stream: io.BufferedReader, limits: Limits) -> Runs:
    try:
        return read_runs(stream, limits)
    except BadInput:
        while stream.read1():  # Halide aborts a program whose trace nobody reads.
            pass
        raise


@contextmanager
def _program(
    command: Sequence[str], environment: dict[str, str], quiet: bool
) -> Iterator[subprocess.Popen[bytes]]:
    with ExitStack() as cleanup:
        try:
            with signals_deferred():
                program = subprocess.Popen(
                    command, stdout=2 if quiet else None, env=os.environ | environment
                )
                cleanup.callback(kill_tree, program)
        except OSError as error:
            hint = (
                f" Try: halide-viz record -- python {shlex.join(command)}"
                if command[0].endswith(".py")
                else ""
            )
            raise BadInput(f"Cannot run {command[0]}: {error.strerror}.{hint}") from error
        if callable(usual := signal.getsignal(signal.SIGINT)):
            # Ctrl-C reaches the program too, which must end in its own way. A second one is ours.
            signal.signal(signal.SIGINT, lambda *_: signal.signal(signal.SIGINT, usual))
            cleanup.callback(signal.signal, signal.SIGINT, usual)
        yield program


def program_name(command: Sequence[str]) -> str:
    if Path(command[0]).name.startswith("python") and "-m" in command[1:2] and command[2:]:
        command = [command[2].replace(".", "-"), *command[3:]]
    return Path(next((word for word in command if word.endswith(".py")), command[0])).stem


def silence_explained(command: Sequence[str], status: int) -> str:
    """The likely reason why a program left no trace."""
    if status:
        reason = f"It exited with status {status} before any pipeline finished."
    elif {"-I", "-E", "-S"}.intersection(command[1:2]):
        reason = f"Python's {command[1]} keeps halide-viz out of the script. Leave it off."
    elif Path(command[0]).name.startswith("python") or any(
        word.endswith((".py", *SUFFIXES)) for word in command
    ):
        reason = (
            "It never realized a pipeline. If it only compiles one ahead of time, or "
            "defines a Generator, use: halide-viz run FILE"
        )
    else:
        reason = (
            "Code compiled ahead of time traces only if it was built to: add -trace_all to its "
            "target, as in target=host-trace_all, and build it again."
        )
    return f"{program_name(command)} emitted no trace events. {reason}"
