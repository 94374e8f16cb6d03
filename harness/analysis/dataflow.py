"""Which Func reads which."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from harness.native import Array, inline, kernel
from harness.trace.events import END_PRODUCE, LOAD, WHERE
from harness.trace.model import Trace
from harness.trace.rows import Chunk, is_store


@dataclass(frozen=True)
class Edge:
    producer: str
    consumer: str
    loads: int | None
    """None where either end is inlined, or the consumer is an extern stage."""


class Dataflow(NamedTuple):
    """A load belongs to the Func that is stored next."""

    loads: Array
    """By producer and consumer."""
    pending: Array
    pending_funcs: Array
    """How many Funcs have pending loads, and then which."""

    @staticmethod
    def of(trace: Trace) -> Dataflow:
        count = len(trace.funcs)
        return Dataflow(
            np.zeros((count, count), "i8"), np.zeros(count, "i8"), np.zeros(count + 1, "i8")
        )

    def add(self, chunk: Chunk) -> None:
        _attribute(chunk.rows, self)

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
            pairs = [(trace.funcs[p], trace.funcs[c]) for p, c in np.argwhere(self.loads).tolist()]
        return [
            Edge(
                producer.name,
                consumer.name,
                None
                if producer.inlined or consumer.stores is None or trace.interleaved
                else int(self.loads[producer.index, consumer.index]),
            )
            for producer, consumer in pairs
        ]


@kernel
def _attribute(rows: Array, flow: Dataflow) -> None:
    for row in rows:
        if row["kind"] == LOAD:
            if not flow.pending[row["func"]]:
                flow.pending_funcs[0] += 1
                flow.pending_funcs[flow.pending_funcs[0]] = row["func"]
            flow.pending[row["func"]] += 1
        elif is_store(row["kind"]) or row["kind"] in (END_PRODUCE, WHERE):
            _settle(flow, row["func"])


@inline
def _settle(flow: Dataflow, consumer: int) -> None:
    for at in range(1, flow.pending_funcs[0] + 1):
        producer = flow.pending_funcs[at]
        flow.loads[producer, consumer] += flow.pending[producer]
        flow.pending[producer] = 0
    flow.pending_funcs[0] = 0
