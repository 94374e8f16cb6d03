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
    runs = Runs()
    splitter = _Splitter(runs, limits, only, observe)
    reader, blocks = _recognize(_blocks(stream, limits, on_read, runs.gaps))
    batches = _batches(reader, blocks)
    # A read from a pipe may block for good.
    for events in ahead(batches) if stream.seekable() else batches:
        splitter.add(events)
    splitter.finish()
    runs.gaps += reader.gaps
    bad_lines = reader.gaps if isinstance(reader, TextReader) else []
    for trace in runs.traces:
        # A bad line may have been any run's. A cut is the last one's.
        trace.gaps += runs.gaps if trace.number == runs.count else bad_lines
        if not observe:
            merge_repeats(trace)
    return runs


class _Splitter:
    def __init__(self, runs: Runs, limits: Limits, only: int | None, observe: Observe | None):
        self._runs, self._limits, self._only, self._observe = runs, limits, only, observe
        self._open: list[tuple[int | None, TraceBuilder | None]] = []
        """An extern stage may run one pipeline inside another. Each has the id of its start
        unless that is missing, and a builder unless it is only counted.
        """

    def add(self, events: Events) -> None:
        start = 0
        for edge in events.places_of(lambda label: label.kind in (BEGIN_PIPELINE, END_PIPELINE)):
            self._add_to_current(events.part(start, edge))
            label = events.labels[events.table[edge]["label"]]
            lacks_start = bool(self._open) and self._open[-1][0] is None
            if label.kind == BEGIN_PIPELINE:
                if lacks_start:
                    self._close()
                self._begin(label.name, int(events.table[edge]["id"]))
            elif self._open:
                self._close("The start of the run is missing." if lacks_start else None)
            start = edge + 1
        self._add_to_current(events.part(start, len(events.table)))

    def _add_to_current(self, events: Events) -> None:
        if not len(events.table):
            return
        if not self._open:
            self._begin("trace", None)
        first_id, builder = self._open[-1]
        if builder is None:
            return
        parents = events.table["parent"]
        if len(self._open) > 1 and ((parents > 0) & (parents < first_id)).any():
            raise BadInput(
                "The trace mixes the events of pipelines that ran at once on different "
                "threads. Trace them one after the other."
            )
        builder.add(events)

    def _begin(self, name: str, first_id: int | None) -> None:
        if len(self._open) == MAX_NESTING:
            self._close(_CUT_SHORT)
        self._runs.count += 1
        number, builder = self._runs.count, None
        if number == self._only if self._only else number <= self._limits.runs:
            builder = TraceBuilder(Trace(name, number), self._limits, self._observe)
            self._runs.traces.append(builder.trace)
        self._open.append((first_id, builder))

    def _close(self, gap: str | None = None) -> None:
        _, builder = self._open.pop()
        if builder:
            builder.trace.gaps += [gap] if gap else []
            builder.finish()

    def finish(self) -> None:
        while self._open:
            self._close(None if self._open[-1][0] is None else _CUT_SHORT)


def _recognize(blocks: Iterator[bytes]) -> tuple[PacketReader | TextReader, Iterator[bytes]]:
    """The reader for a stream's content, and the blocks to give it."""
    first = next(blocks)
    blocks = chain([first], blocks)
    if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = codecs.iterdecode(blocks, "utf-16", "replace")
        return TextReader(), codecs.iterencode(text, "utf-8")
    is_binary = b"\0" in first[:32] or FIRST_PACKET.search(first)
    return PacketReader() if is_binary else TextReader(), blocks


def _batches(reader: PacketReader | TextReader, blocks: Iterator[bytes]) -> Iterator[Events]:
    pending = b""
    for block in chain(blocks, [None]):
        pending += block or b""
        while len(pending) >= (1 if block is None else BLOCK_BYTES):
            events, used = reader.read(pending, last=block is None)
            pending = pending[used:]
            if not used:  # Not one whole statement yet.
                break
            yield events


def _blocks(
    file: io.BufferedReader, limits: Limits, on_read: Callable[[int], None] | None, gaps: list[str]
) -> Iterator[bytes]:
    """The content, decompressed. A cut in a compressed file is added to `gaps`."""
    stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
    total, ended = 0, False
    while not ended:
        pieces, wanted = [], BLOCK_BYTES
        try:
            # read() would drop what it had decompressed when it met a cut.
            while wanted and (piece := stream.read1(wanted)):
                pieces.append(piece)
                wanted -= len(piece)
        except EOFError:
            gaps.append("The gzip file is cut short.")
        except (gzip.BadGzipFile, zlib.error) as error:
            raise BadInput(
                f"The gzip file is damaged after byte {total:,} of its content: {error}."
            ) from error
        ended = wanted > 0
        total += BLOCK_BYTES - wanted
        if total > limits.trace_bytes:
            raise limits.too_many_bytes()
        if on_read:
            on_read(total)
        yield b"".join(pieces)
