"""Tells by its content what kind of trace a stream holds, and reads it in bounded blocks."""

from __future__ import annotations

import codecs
import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from itertools import chain

from harness.errors import BadInput
from harness.limits import MAX_PACKET_BYTES, Limits
from harness.trace.events import Events
from harness.trace.packets import FIRST_PACKET, PacketReader
from harness.trace.text import TextReader

# A block always holds a whole packet, and still fits in the processor's cache.
BLOCK_BYTES = MAX_PACKET_BYTES


class EventSource:
    """The events of a stream, a batch at a time."""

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
