"""Puts a GPU schedule's threads together in warps, and sees what their accesses ask of memory.

`docs/gpu.md` states the model.
"""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from harness.analysis.threads import IN_BLOCK, Threads
from harness.limits import MAX_TUPLE_ELEMENTS
from harness.native import Array
from harness.trace.events import BEGIN_REALIZATION, LOAD
from harness.trace.model import STORE_KINDS, Trace
from harness.trace.notes import GpuNote
from harness.trace.rows import Chunk

WARP, SECTOR_BYTES, BANKS, WORD_BYTES = 32, 32, 32, 4
_BATCH = 1 << 17  # Values, in whole blocks. It bounds the memory that sorting takes.

_VALUE = np.dtype(
    [
        *((name, "i4") for name in ("launch", "block", "phase", "producing", "func", "element")),
        *((name, "i4") for name in ("x", "y", "z")),
        ("offset", "i8"),
        ("stores", "?"),
        ("first_lane", "?"),
    ],
    align=True,
)


class Route(NamedTuple):
    """The loads or stores of one Func, made while computing another, or itself."""

    kernel: int
    producing: int
    func: int
    stores: bool


@dataclass
class Traffic:
    accesses: int = 0
    """By whole warps."""
    cost: int = 0
    """Their sectors in global memory, or their ways in shared memory."""
    least: int = 0
    """What they would cost if the same bytes lay side by side."""
    worst: int = 0
    worst_offsets: list[int] = field(default_factory=list)
    """What the first access of that cost touched, in values from the start of the storage."""


@dataclass
class Occupancy:
    launches: int = 0
    slots: int = 0
    busy: int = 0


class Warps:
    def __init__(self, trace: Trace, note: GpuNote) -> None:
        self.traffic: defaultdict[Route, Traffic] = defaultdict(Traffic)
        self.kernels = [Occupancy() for _ in note.kernels]
        self.order: list[tuple[int, bool]] = []
        """Each Func whose own kernel or the host stores it, and which, in the order they begin."""
        self._threads = Threads.at_the_start()
        numbers = {func.halide_name: func.index for func in trace.funcs}
        self._stages = {(numbers.get(k.func), k.stage): at for at, k in enumerate(note.kernels)}
        # The last row is for a launch that matches no kernel.
        self._shapes = np.array([*(k.threads or (0, 0, 0) for k in note.kernels), (0, 0, 0)])
        memory = np.array([note.memory.get(func.halide_name, "global") for func in trace.funcs])
        self._shared, self._in_registers = memory == "shared", memory == "register"
        self._by_lane = np.array(
            [
                [(f.halide_name, stores) in note.by_lane for stores in (False, True)]
                for f in trace.funcs
            ]
        )
        self._per_thread = np.zeros(len(trace.funcs), bool)
        self._bytes = np.ones((len(trace.funcs), MAX_TUPLE_ELEMENTS), np.int64)
        for func in trace.funcs:
            self._bytes[func.index, : len(func.types)] = [each.bytes for each in func.types]
        self._kernel_of: dict[int, int] = {}
        self._waiting: list[Array] = []

    def add(self, chunk: Chunk, offsets: Array) -> None:
        rows, places = chunk.rows, self._threads.add(chunk)
        kinds, depths = rows["kind"], places["depth"]
        self._per_thread[rows["func"][(kinds == BEGIN_REALIZATION) & (depths > IN_BLOCK)]] = True
        stores = np.isin(kinds, STORE_KINDS)
        self._note_stages(rows.compress(stores), np.where(depths > 0, places["launch"], 0)[stores])

        at = np.flatnonzero((stores | (kinds == LOAD)) & (depths >= IN_BLOCK))
        # numpy indexes records field by field, where `take` and `compress` copy them whole.
        rows, places, values = rows.take(at), places.take(at), np.empty(len(at), _VALUE)
        for name in ("launch", "block", "phase", "producing"):
            values[name] = places[name]
        values["z"], values["y"], values["x"] = places["index"][:, IN_BLOCK:].T
        values["func"], values["element"] = rows["func"], rows["element"]
        values["offset"], values["stores"] = offsets[at], stores[at]
        values["first_lane"] = (rows["lanes"] > 0) | self._by_lane[rows["func"], stores[at] * 1]
        whole = int(np.searchsorted(values["block"], self._threads.now[0]["block"]))
        if whole and whole + sum(map(len, self._waiting)) >= _BATCH:
            self._waiting.append(values[:whole])
            self.flush()
            values = values[whole:]
        self._waiting.append(values)

    def _note_stages(self, stores: Array, launches: Array) -> None:
        """A launch is of the first kernel whose stage it stores. Launch 0 is the host."""
        keys = launches.astype(np.int64) << 24 | stores["func"].astype(np.int64) << 8
        for at in np.sort(np.unique(keys | stores["stage"], return_index=True)[1]).tolist():
            launch, func = int(launches[at]), int(stores["func"][at])
            kernel = self._stages.get((func, int(stores["stage"][at]))) if launch else None
            if kernel is not None and launch not in self._kernel_of:
                self._kernel_of[launch] = kernel
                self.kernels[kernel].launches += 1
            if (kernel is not None or not launch) and (func, launch > 0) not in self.order:
                self.order.append((func, launch > 0))

    def flush(self) -> None:
        """Take the blocks that are waiting."""
        # numpy would join records field by field.
        joined, self._waiting = b"".join(each.data for each in self._waiting), []
        values = np.frombuffer(joined, _VALUE)
        starts = np.flatnonzero(_firsts(values["launch"])[: len(values)])
        kernels = [self._kernel_of.get(each, -1) for each in values["launch"][starts].tolist()]
        lengths = np.diff(starts, append=len(values))
        for kernel in sorted(set(kernels)):
            if self._shapes[kernel].all():
                self._add_blocks(kernel, values.compress(np.equal(kernels, kernel).repeat(lengths)))

    def _add_blocks(self, kernel: int, values: Array) -> None:
        width, height, _ = shape = self._shapes[kernel].tolist()
        threads = values["x"] + width * (values["y"] + height * values["z"].astype(np.int64))
        occupancy = self.kernels[kernel]
        occupancy.slots += int(_firsts(values["phase"]).sum()) * math.prod(shape)
        occupancy.busy += int(_firsts(np.sort(_packed(values["phase"], threads))).sum())

        in_memory = ~self._in_registers[values["func"]]
        values, threads = values.compress(in_memory), threads[in_memory]
        routes = _packed(values["producing"], values["func"], values["stores"])
        # Halide interleaves the copies of what each thread stores for itself.
        offsets = np.where(
            self._per_thread[values["func"]],
            values["offset"] * math.prod(shape) + threads,
            values["offset"],
        )
        for route in np.flatnonzero(np.bincount(routes)).tolist():
            mine = routes == route
            first = values[mine.argmax()]
            key = Route(kernel, int(first["producing"]), int(first["func"]), bool(first["stores"]))
            self._add_route(key, values.compress(mine), threads[mine], offsets[mine])

    def _add_route(self, route: Route, values: Array, threads: Array, offsets: Array) -> None:
        """The threads of a warp make their first accesses together, then their second ones."""
        owners = _packed(values["phase"], values["element"], threads)
        order = np.argsort(owners, kind="stable")
        values, threads, offsets = values.take(order), threads[order], offsets[order]
        counts = np.cumsum(values["first_lane"])
        turns = counts - np.maximum.accumulate(np.where(_firsts(owners[order]), counts, 0))
        keys = _packed(values["phase"], values["element"], threads // WARP, turns)
        accesses = np.unique(keys, return_inverse=True)[1]

        sizes, shared = self._bytes[route.func, values["element"]], self._shared[route.func]
        order = np.argsort(_packed(accesses, offsets))
        accesses, offsets, sizes = accesses[order], offsets[order], sizes[order]
        distinct = _firsts(accesses) | _firsts(offsets)
        accesses, offsets, sizes = accesses[distinct], offsets[distinct], sizes[distinct]
        unit = BANKS * WORD_BYTES if shared else SECTOR_BYTES
        least = -(-np.bincount(accesses, sizes).astype(np.int64) // unit)
        costs = (ways if shared else _sectors)(accesses, offsets * sizes)

        traffic = self.traffic[route]
        traffic.accesses += len(costs)
        traffic.cost += int(costs.sum())
        traffic.least += int(least.sum())
        if costs.max() > traffic.worst:
            traffic.worst = int(costs.max())
            traffic.worst_offsets = offsets[accesses == costs.argmax()].tolist()


def _sectors(accesses: Array, addresses: Array) -> Array:
    """Both are sorted, the addresses within each access."""
    return np.bincount(accesses[_firsts(accesses) | _firsts(addresses // SECTOR_BYTES)])


def ways(accesses: Array, addresses: Array) -> Array:
    """For each access: the most words that it asks of one bank. The second word of a wider value
    lies in the next bank, and so meets just as many.
    """
    words = addresses // WORD_BYTES
    new = _firsts(accesses) | _firsts(words)
    asked, counts = np.unique(accesses[new] * BANKS + words[new] % BANKS, return_counts=True)
    return np.maximum.reduceat(counts, np.flatnonzero(_firsts(asked // BANKS)))


def _firsts(column: Array) -> Array:
    """Where a value differs from the one before."""
    return np.concatenate([[True], column[1:] != column[:-1]])


def _packed(*columns: Array) -> Array:
    """One number for each row, which sorts as the columns do."""
    keys = np.zeros(len(columns[0]), np.int64)
    for column in columns if len(keys) else ():
        least = int(column.min())
        keys = keys * (int(column.max()) - least + 1) + (column.astype(np.int64) - least)
    return keys
