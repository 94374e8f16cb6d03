"""Reads the FlatBuffer that `hl.serialize_pipeline` writes, by the field names of its schema."""

from __future__ import annotations

from collections.abc import Iterator

from flatbuffers import number_types
from flatbuffers.table import Table

# The fields that are read and those before them. A union takes two slots, the first for its type.
_SLOTS = {
    "Pipeline": "funcs outputs _ _ _ _ _ buffers",
    "Func": "name _ types _ _ args schedule pure updates _ _ extern_arguments extern_name",
    "Type": "code bits",
    "FuncSchedule": "store_level compute_level hoist_level storage _ _ wrappers memory_type "
    "memoized asynchronous ring_buffer _",
    "LoopLevel": "func _ var",
    "StorageDim": "var alignment _",
    "Wrapper": "caller func",
    "ExternArgument": "kind func buffer _ _ image",
    "Definition": "_ predicate _ values _ args _ schedule specializations",
    "Specialization": "_ _ definition",
    "StageSchedule": "_ splits loops prefetches _ _ _ races",
    "Split": "old outer inner factor _ _ tail kind",
    "Loop": "var for_type",
    "Buffer": "_ name _ _ dimensions",
    "BufferDimension": "min extent stride",
    "IntImm": "value",
    "Unary": "a _",
    **dict.fromkeys(("Add", "Sub", "Mul", "Binary"), "a _ b _"),
    "Select": "a _ b _ c _",
    "Let": "name a _ b _",
    "Call": "name args _ call_type _ element buffer _ type",
    "Variable": "name",
    "Leaf": "",
}
_EXPRESSIONS = {
    1: "IntImm",
    **dict.fromkeys((5, 6, 22), "Unary"),
    7: "Add",
    8: "Sub",
    9: "Mul",
    **dict.fromkeys(range(10, 22), "Binary"),
    23: "Select",
    27: "Let",
    28: "Call",
    29: "Variable",
}
_FIELDS = {table: slots.split() for table, slots in _SLOTS.items()}


class Node:
    """One table of the FlatBuffer."""

    def __init__(self, data: bytes, position: int, kind: str) -> None:
        self._table = Table(data, position)
        self.position, self.kind = position, kind

    @staticmethod
    def root(data: bytes) -> Node:
        return Node(data, Table(data, 0).Indirect(0), "Pipeline")

    def _offset(self, field: str, after: int = 0) -> int:
        return int(self._table.Offset(4 + 2 * (_FIELDS[self.kind].index(field) + after)))

    def _number(self, field: str, flags: type) -> int:
        offset = self._offset(field)
        return int(self._table.Get(flags, self._table.Pos + offset)) if offset else 0

    def byte(self, field: str) -> int:
        return self._number(field, number_types.Uint8Flags)

    def integer(self, field: str) -> int:
        return self._number(field, number_types.Int32Flags)

    def text(self, field: str) -> str:
        offset = self._offset(field)
        return str(self._table.String(self._table.Pos + offset).decode()) if offset else ""

    def _child(self, position: int, kind: str) -> Node:
        return Node(self._table.Bytes, self._table.Indirect(position), kind)

    def child(self, field: str, kind: str) -> Node:
        return self._child(self._table.Pos + self._offset(field), kind)

    def _positions(self, offset: int, width: int) -> range:
        start = self._table.Vector(offset) if offset else 0
        return range(start, start + width * self._table.VectorLen(offset) if offset else 0, width)

    def children(self, field: str, kind: str) -> list[Node]:
        return [self._child(at, kind) for at in self._positions(self._offset(field), 4)]

    def texts(self, field: str) -> list[str]:
        return [self._table.String(at).decode() for at in self._positions(self._offset(field), 4)]

    def expression(self, field: str) -> Node:
        kind = _EXPRESSIONS.get(self.byte(field), "Leaf")
        return self._child(self._table.Pos + self._offset(field, 1), kind)

    def expressions(self, field: str) -> list[Node]:
        kinds = (self._table.Bytes[at] for at in self._positions(self._offset(field), 1))
        positions = self._positions(self._offset(field, 1), 4)
        return [
            self._child(at, _EXPRESSIONS.get(kind, "Leaf"))
            for kind, at in zip(kinds, positions, strict=True)
        ]

    def constant(self, field: str) -> int | None:
        """The value of an expression that is an integer literal."""
        expression = self.expression(field)
        return expression.integer("value") if expression.kind == "IntImm" else None

    def walk(self) -> Iterator[Node]:
        """This expression and all those inside it."""
        waiting = [self]
        while waiting:
            node = waiting.pop()
            yield node
            if node.kind == "Call":
                waiting += node.expressions("args")[::-1]
            else:
                waiting += [node.expression(part) for part in "cba" if part in _FIELDS[node.kind]]
