"""Ties to its stages a schedule that nobody saw run: an autoscheduler's, or an old trace's."""

from __future__ import annotations

import re
from collections.abc import Mapping

from harness.schedule.calls import EVERY_STAGE
from harness.schedule.model import SourceLine

_FIRST_NAME = re.compile(r"\W*(?:self\.|g\.)?(\w*)")
_UPDATE = re.compile(r"\.update\((\d*)\)")


def tied_by_name(text: str, funcs: Mapping[str, str]) -> list[SourceLine]:
    """A statement belongs to the Func that it starts with. `funcs` gives Halide's name for each."""
    lines, func, stage = [], None, EVERY_STAGE
    for line in text.splitlines():
        if not line.lstrip().startswith((".", ")")):
            first = _FIRST_NAME.match(line.partition("#")[0])
            func, stage = funcs.get(first[1] if first else ""), EVERY_STAGE
        if update := _UPDATE.search(line):
            stage = int(update[1] or 0) + 1
        lines.append(SourceLine("", line, stages=((func, stage),) if func else ()))
    return lines
