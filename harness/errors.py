"""The errors that users see as a message and an exit code, never as a traceback."""

from __future__ import annotations

import difflib
from collections.abc import Iterable


class HarnessError(Exception):
    """Something that the user can put right."""

    exit_code = 2
    worker_traceback = ""
    """Where in a worker it arose, for --verbose."""


class BadInput(HarnessError):
    """A wrong name, option or file."""


class PipelineFailed(HarnessError):
    """The user's pipeline raised an error, crashed or passed a limit."""

    exit_code = 3


class PipelineStopped(PipelineFailed):
    """It crashed or passed a limit, where a plain failure is a refusal by Halide or its author."""


class TimedOut(PipelineStopped):
    """It was stopped by the clock, so another run may well finish."""


class TooHeavy(PipelineStopped):
    """It was not started, since its counts show that it would pass a limit."""


class InternalError(HarnessError):
    """A fault in halide-viz itself."""

    exit_code = 4


class LimitPassed(BadInput):
    """The input is larger than a stated limit."""


class TooManyPoints(BadInput):
    points = 0


def unknown_name(what: str, name: str, known: Iterable[str]) -> BadInput:
    """An error that lists the right names and suggests the nearest."""
    names = list(known)
    nearest = difflib.get_close_matches(name, names, n=1, cutoff=0.5)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    choices = f"Choose from: {', '.join(names)}." if names else "There are none."
    return BadInput(f"There is no {what} '{name}'.{hint} {choices}")
