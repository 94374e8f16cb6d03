"""Which Func reads which."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from harness.native import Array, kernel
from harness.trace.events import END_PRODUCE, LOAD, WHERE
from harness.trace.model import Trace
from harness.trace.rows import Chunk, is_store


@dataclass(frozen=True)
class Edge:
    producer: str
    consumer: str
    loads: int | None
    """None where either end is inlined, or the consumer is an extern stage."""


class Dataflow:
    """A load belongs to the Func that is stored next."""

    def __init__(self, trace: Trace) -> None:
        self._loads = np.zeros((len(trace.funcs), len(trace.funcs) + 1), np.int64)
        """By producer and consumer. The last column has those whose store is yet to come."""

    def add(self, chunk: Chunk) -> None:
        waiting, self._loads[:, -1] = self._loads[:, -1].copy(), 0
        first_consumer = _attribute(chunk.rows, self._loads)
        self._loads[:, first_consumer] += waiting

    def edges(self, trace: Trace) -> list[Edge] | None:
        """By the definitions where the trace has them, and otherwise by the loads."""
        funcs = {func.halide_name: func for func in trace.funcs}
        if any(func.note for func in trace.funcs):
            pairs = [
                (funcs[callee], caller)
                for caller in trace.funcs
                for callee in caller.callees
                if callee in funcs
            ]
        elif trace.interleaved or not any(func.loads for func in trace.funcs):
            return None
        else:
            loaded = np.argwhere(self._loads[:, :-1]).tolist()
            pairs = [(trace.funcs[first], trace.funcs[second]) for first, second in loaded]
        return [
            Edge(
                producer.name,
                consumer.name,
                None
                if producer.inlined or consumer.stores is None or trace.interleaved
                else int(self._loads[producer.index, consumer.index]),
            )
            for producer, consumer in pairs
        ]


@kernel
def _attribute(rows: Array, loads: Array) -> int:
    consumer = len(loads)
    for row in rows[::-1]:
        if row["kind"] == LOAD:
            loads[row["func"], consumer] += 1
        elif is_store(row["kind"]) or row["kind"] in (END_PRODUCE, WHERE):
            consumer = row["func"]
    return consumer
