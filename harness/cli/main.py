"""Parses the command line, runs a command, and turns every error into an exit code."""

from __future__ import annotations

import argparse
import gc
import importlib
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from harness.cli.terminal import MessageHandler, complain
from harness.errors import HarnessError, InternalError

_COMMANDS = (
    "list",
    "run",
    "watch",
    "trace",
    "render",
    "stats",
    "record",
    "compare",
    "tune",
    "check",
    "accept",
    "tutorial",
)
"""Each is a module of this package."""
_START_WORKERS = {"run", "watch", "trace", "compare"}
_VERBOSE_HELP = "log each step, and show the traceback of an error"
_log = logging.getLogger("harness")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"halide-viz {version('halide-viz')} (Halide {version('halide')})")
        parser.exit()


def build_parser(names: Sequence[str] = _COMMANDS) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="halide-viz",
        description="See, compare and teach Halide schedules.",
        epilog="example:\n  halide-viz run blur -s tiled\n\nEach command has its own --help.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version and exit")
    parser.add_argument("-v", "--verbose", action="store_true", help=_VERBOSE_HELP)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in names:
        module = importlib.import_module(f"harness.cli.{name}")
        summary = (module.__doc__ or "").splitlines()[0]
        command = commands.add_parser(
            name,
            help=summary[0].lower() + summary[1:-1],
            description=module.__doc__,
            epilog=f"example:\n  halide-viz {name} {module.EXAMPLE}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        command.add_argument(
            "-v", "--verbose", action="store_true", default=argparse.SUPPRESS, help=_VERBOSE_HELP
        )
        module.add_arguments(command)
        command.set_defaults(execute=module.execute)
    return parser


def execute(arguments: Sequence[str]) -> int:
    # Importing the other commands would only delay this one.
    named = [name for name in arguments[:1] if name in _COMMANDS]
    if _START_WORKERS.intersection(named):
        from harness.workers.processes import expect_workers

        expect_workers()
    options = build_parser(named or _COMMANDS).parse_args(arguments)
    _log.handlers = [MessageHandler()]
    _log.setLevel(logging.DEBUG if options.verbose else logging.WARNING)
    try:
        status: int = options.execute(options)
        sys.stdout.flush()
    except (Exception, KeyboardInterrupt) as error:
        _log.debug("The command stopped.", exc_info=True)
        status = _explain(error)
    return status


def _explain(error: BaseException) -> int:
    """Say why a command stopped. Returns the exit code."""
    if isinstance(error, OSError):
        _discard_output()
    match error:
        case HarnessError():
            with suppress(OSError):  # What it wrote until then is still wanted.
                sys.stdout.flush()
            complain(str(error))
            return error.exit_code
        case KeyboardInterrupt():
            complain("Interrupted.")
            return 130
        case BrokenPipeError():
            return 141
        case OSError():
            place = f": {error.filename}" if error.filename else ""
            complain(f"{error.strerror or error}{place}.")
            return 2
        case MemoryError():
            complain("Out of memory. Trace a smaller size.")
            return 3
    complain(f"Internal error: {type(error).__name__}: {error}")
    complain("This is a fault in halide-viz. Please report it, with the output of --verbose.")
    return InternalError.exit_code


def _discard_output() -> None:
    """Python would try the broken or full standard output once more as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def _exit_cleanly(number: int, _: object) -> NoReturn:
    sys.exit(128 + number)


def main() -> NoReturn:
    # numpy would start a thread per core, for linear algebra that nothing here does.
    if "record" not in sys.argv[1:3]:  # A recorded program keeps the user's environment.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)  # Imports make many objects, and little garbage.
    bytes(8 << 20)  # Once glibc has freed this much at once, it reuses blocks of such a size.
    sys.setswitchinterval(0.0002)  # A thread that is back from a kernel soon starts the next.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), _exit_cleanly)
    # Windows gives a pipe a code page, and what reads the pipe expects UTF-8.
    encoding = "utf-8" if sys.platform == "win32" else None
    for stream, errors in ((sys.stdout, "replace"), (sys.stderr, "backslashreplace")):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=encoding, errors=errors)
    status = execute(sys.argv[1:])
    sys.stderr.flush()
    os._exit(status)  # Everything is written, and taking the modules apart only costs time.
