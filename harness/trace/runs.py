"""Reads a stream of any kind of trace in bounded blocks, and splits it into its pipeline runs."""

from __future__ import annotations

import codecs
import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain

from harness.errors import BadInput
from harness.limits import MAX_NESTING, MAX_PACKET_BYTES, Limits
from harness.overlap import ahead
from harness.trace.builder import Observe, TraceBuilder
from harness.trace.events import BEGIN_PIPELINE, END_PIPELINE, Events
from harness.trace.merging import merge_repeats
from harness.trace.model import Trace
from harness.trace.packets import FIRST_PACKET, PacketReader
from harness.trace.text import TextReader

_CUT_SHORT = "The trace stops before the pipeline's end."
# A block always holds a whole packet, and still fits in the processor's cache.
BLOCK_BYTES = MAX_PACKET_BYTES


@dataclass
class Runs:
    traces: list[Trace] = field(default_factory=list)
    count: int = 0
    """All the runs in the stream, read or not."""
    accounted_for: int = 0
    """Those of a recorded script that repeat one that was read, or that were refused by name."""
    gaps: list[str] = field(default_factory=list)
    """What the stream lacks, whichever run it belonged to."""


@dataclass
class _OpenRun:
    number: int
    begun: bool
    first_id: int
    builder: TraceBuilder | None
    """None for a run that is only counted."""


def read_runs(
    stream: io.BufferedReader,
    limits: Limits,
    only: int | None = None,
    on_read: Callable[[int], None] | None = None,
    observe: Observe | None = None,
) -> Runs:
    """Read a stream to its end. `only` picks one run by its number, from 1.

    With `observe`, a run's rows go to what that returns, and are not kept.
    """
    source = EventSource(stream, limits, on_read)
    splitter = _Splitter(limits, only, observe)
    # A read from a pipe may block for good.
    for events in ahead(source) if stream.seekable() else source:
        splitter.add(events)
    runs = splitter.finish()
    runs.gaps = source.gaps
    for trace in runs.traces:
        # A bad line may have been any run's. A cut is the last one's.
        trace.gaps += source.gaps if trace.number == runs.count else source.bad_lines
        if not observe:
            merge_repeats(trace)
    return runs


class _Splitter:
    def __init__(self, limits: Limits, only: int | None, observe: Observe | None) -> None:
        self._observe = observe
        self._limits = limits
        self._only = only
        self._runs = Runs()
        self._open: list[_OpenRun] = []  # An extern stage may run one pipeline inside another.

    def add(self, events: Events) -> None:
        start = 0
        for edge in events.places_of(lambda label: label.kind in (BEGIN_PIPELINE, END_PIPELINE)):
            self._add_to_current(events.part(start, edge))
            label = events.labels[events.table[edge]["label"]]
            if label.kind == BEGIN_PIPELINE:
                if self._open and not self._open[-1].begun:
                    self._close()
                self._begin(label.name, True, int(events.table[edge]["id"]))
            elif self._open:
                self._close(None if self._open[-1].begun else "The start of the run is missing.")
            start = edge + 1
        self._add_to_current(events.part(start, len(events.table)))

    def _add_to_current(self, events: Events) -> None:
        if not len(events.table):
            return
        if not self._open:
            self._begin("trace", False, 0)
        run = self._open[-1]
        if run.builder is None:
            return
        if len(self._open) > 1:
            parents = events.table["parent"]
            if ((parents > 0) & (parents < run.first_id)).any():
                raise BadInput(
                    "The trace mixes the events of pipelines that ran at once on different "
                    "threads. Trace them one after the other."
                )
        run.builder.add(events)

    def _begin(self, name: str, begun: bool, first_id: int) -> None:
        if len(self._open) == MAX_NESTING:
            self._close(_CUT_SHORT)
        self._runs.count += 1
        number = self._runs.count
        wanted = number == self._only if self._only else number <= self._limits.runs
        builder = TraceBuilder(name, self._limits, self._observe) if wanted else None
        self._open.append(_OpenRun(number, begun, first_id, builder))

    def _close(self, gap: str | None = None) -> None:
        run = self._open.pop()
        if run.builder:
            if gap:
                run.builder.gaps.append(gap)
            trace = run.builder.finish()
            trace.number = run.number
            self._runs.traces.append(trace)

    def finish(self) -> Runs:
        while self._open:
            self._close(_CUT_SHORT if self._open[-1].begun else None)
        self._runs.traces.sort(key=lambda trace: trace.number)
        return self._runs


class EventSource:
    """The events of a stream, a batch at a time. Its content tells what kind of trace it holds."""

    def __init__(
        self,
        stream: io.BufferedReader,
        limits: Limits,
        on_read: Callable[[int], None] | None = None,
    ) -> None:
        self._stream = stream
        self._limits = limits
        self._on_read = on_read
        self.gaps: list[str] = []
        """What had to be left out, and why."""
        self.bad_lines: list[str] = []
        """Those of the gaps that are not at the end of the stream."""

    def __iter__(self) -> Iterator[Events]:
        blocks = self._blocks()
        first = next(blocks, b"")
        blocks = chain([first], blocks)
        reader: PacketReader | TextReader = TextReader()
        if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            blocks = codecs.iterencode(codecs.iterdecode(blocks, "utf-16", "replace"), "utf-8")
        elif b"\0" in first[:32] or FIRST_PACKET.search(first):
            reader = PacketReader()

        pending = b""
        for block in chain(blocks, [None]):
            pending += block or b""
            while len(pending) >= (1 if block is None else BLOCK_BYTES):
                events, used = reader.read(pending, last=block is None)
                pending = pending[used:]
                if not used:  # Not one whole statement yet.
                    break
                yield events
        self.gaps += reader.gaps
        self.bad_lines = reader.gaps if isinstance(reader, TextReader) else []

    def _blocks(self) -> Iterator[bytes]:
        compressed = self._stream.peek(2).startswith(b"\x1f\x8b")
        stream = gzip.GzipFile(fileobj=self._stream) if compressed else self._stream
        total, ended = 0, False
        while not ended:
            pieces, wanted = [], BLOCK_BYTES
            try:
                # read() would drop what it had decompressed when it met a cut.
                while wanted and (piece := stream.read1(wanted)):
                    pieces.append(piece)
                    wanted -= len(piece)
            except EOFError:
                self.gaps.append("The gzip file is cut short.")
            except (gzip.BadGzipFile, zlib.error) as error:
                raise BadInput(
                    f"The gzip file is damaged after byte {total:,} of its content: {error}."
                ) from error
            ended = wanted > 0
            total += BLOCK_BYTES - wanted
            if total > self._limits.trace_bytes:
                raise self._limits.too_many_bytes()
            if self._on_read:
                self._on_read(total)
            yield b"".join(pieces)
