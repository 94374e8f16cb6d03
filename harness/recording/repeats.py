"""Finds the runs of a recorded script that are the same, and the code that it compiled again."""

from __future__ import annotations

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from harness.compiler.schema import Node, decode
from harness.recording.journal import Entry, Journal
from harness.trace.notes import ScriptTimes

# What Halide adds to a name, or makes up, differs each time that the same code runs.
_SERIAL = re.compile(r"\$\d+|(?<=\b[bfprtv])\d+|(?<=lambda_)\d+")


@dataclass
class DistinctRun:
    first: Entry
    number: int
    """Of its first occurrence, from 1."""
    stale: bool
    """Its Funcs changed after they were compiled, and Halide ran the earlier code."""
    count: int = 0
    times: ScriptTimes | None = None
    """On the first run of each pipeline at each line."""


def distinct_runs(journal: Journal, entries: Sequence[Entry]) -> list[DistinctRun]:
    @cache
    def digests(file: str) -> tuple[str, str]:
        packed = journal.read(file)
        pipeline, scalars = decode(packed.pipeline), decode(packed.expressions).requirements
        buffers = [*packed.inputs.values(), *packed.outputs, *_in_order(pipeline.buffers)]
        signs = [*packed.zero_signs.values(), packed.negative_zeros]
        return _digest(_in_order(pipeline.funcs)), _digest([buffers, scalars, signs])

    runs: dict[tuple[object, ...], DistinctRun] = {}
    times: dict[str, ScriptTimes] = {}
    compiled: dict[str, str] = {}
    for number, entry in enumerate(entries, 1):
        if not entry.file:
            continue
        funcs, values = digests(entry.file)
        code = f"{entry.place()} {funcs}"
        stale = bool(entry.build) and compiled.setdefault(entry.build, funcs) != funcs
        key = code, values, *entry.size, entry.error, entry.run_seconds is None, stale
        distinct = runs.setdefault(key, DistinctRun(entry, number, stale))
        distinct.count += 1
        if code not in times:
            distinct.times = times[code] = ScriptTimes(entry.place(":"), 0, 0.0, 0.0)
        times[code].compiles += entry.compile_seconds > 0
        times[code].compile_seconds += entry.compile_seconds
        times[code].run_seconds += entry.run_seconds or 0
    return [*runs.values()]


def _in_order(named: list[Node]) -> list[Node]:
    """Halide lists them by name, in which f10 comes before f9."""
    return sorted(named, key=lambda each: (_digest(each), len(each.name), each.name))


def _digest(value: Any) -> str:
    """Names that differ only in their serials are numbered anew, as they are first met."""
    digest = hashlib.sha256()
    namesakes: defaultdict[str, dict[str, int]] = defaultdict(dict)

    def renumbered(word: re.Match[str]) -> str:
        stem = _SERIAL.sub("", word[0])
        return f"{stem}#{namesakes[stem].setdefault(word[0], len(namesakes[stem]))}"

    for part in _parts(value):
        part = re.sub(r"[\w$]+", renumbered, part) if isinstance(part, str) else part
        digest.update(part if isinstance(part, bytes) else repr(part).encode())
    return digest.hexdigest()


def _parts(value: Any) -> Iterator[object]:
    waiting = [value]
    while waiting:
        each = waiting.pop()
        if isinstance(each, Node):
            yield each.kind
            waiting += [part for name, part in each.fields().items() if name != "func_index"]
        elif isinstance(each, list | tuple):
            yield len(each)
            waiting += each
        else:
            yield each
