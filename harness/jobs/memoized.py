"""Measures the memory of Halide's memoization cache, which outlives the code that fills it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from harness.compiler.hooks import Hooks
from harness.schedule.model import ScheduledFunc
from harness.trace.notes import MemoryNote


class MemoizedMemory:
    """Takes the heap's figures out of a note until the run has given them.

    No statement tells which lookups hit, or what the cache evicts, so this watches the allocator.
    """

    def __init__(
        self, funcs: Sequence[ScheduledFunc], note: MemoryNote, hooks: Hooks | None
    ) -> None:
        self._note = note
        self._funcs = {
            func.name: func for func in funcs if func.memoized and func.name in note.funcs
        }
        self._largest = {name: note.funcs[name].heap_bytes or 0 for name in self._funcs}
        self._beside_heap = (note.total_bytes or 0) - (note.heap_bytes or 0)
        self._blocks: dict[int, tuple[int, str]] = {}
        self._sizes: defaultdict[str, list[int]] = defaultdict(list)
        self._held, self._count = Counter[str](), Counter[str]()
        self._peaks: dict[str, tuple[int, int]] = defaultdict(lambda: (0, 0))
        for name in self._funcs:
            note.heap_bytes = note.total_bytes = None
            note.funcs[name].heap_bytes = note.funcs[name].heap_allocations = None
        if self._funcs and hooks:
            hooks.watch_allocator(self._allocated, self._freed)

    def _allocated(self, address: int, size: int, realizing: str) -> None:
        owner = realizing if realizing in self._funcs else ""
        self._blocks[address] = size, owner
        if owner:
            self._sizes[owner].append(size)
        for key in {owner, ""}:
            self._held[key] += size
            self._count[key] += 1
            self._peaks[key] = max(self._peaks[key], (self._held[key], self._count[key]))

    def _freed(self, address: int) -> None:
        if address not in self._blocks:
            return
        size, owner = self._blocks.pop(address)
        for key in {owner, ""}:
            self._held[key] -= size
            self._count[key] -= 1

    def notes(self) -> list[MemoryNote]:
        """The note again, with what the run showed. The total includes the cache's records."""
        for name, func in self._funcs.items():
            sizes, elements = self._sizes[name], len(func.types)
            realizations = [sum(sizes[at : at + elements]) for at in range(0, len(sizes), elements)]
            # The cache puts a header of one size before each block.
            header = (max(realizations, default=0) - self._largest[name]) // elements
            held, blocks = self._peaks[name]
            self._note.funcs[name].heap_bytes = held - blocks * header
            self._note.funcs[name].heap_allocations = len(sizes)
            self._note.heap_bytes = self._peaks[""][0]
            self._note.total_bytes = self._note.heap_bytes + self._beside_heap
        return [self._note] if self._funcs else []
