"""Reads and writes the FlatBuffer of a serialized pipeline, by the names in Halide's schema.

A Node is never changed: `replace` gives a new one. `encode` writes only the new Nodes, and points
them into a copy of the bytes that the others were read from.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import flatbuffers
from flatbuffers import number_types
from flatbuffers.table import Table

from harness.compiler.version import require_known_halide

_BINARY = "Add Sub Mul Div Mod Min Max EQ NE LT LE GT GE And Or".split()  # noqa: SIM905
_ARITHMETIC = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.floordiv,
}
_UNIONS = {
    "Expr": [
        *("", "IntImm", "UIntImm", "FloatImm", "StringImm", "Cast", "Reinterpret", *_BINARY),
        *("Not", "Select", "Load", "Ramp", "Broadcast", "Let", "Call", "Variable", "Shuffle"),
        *("VectorReduce", "UndefinedExpr"),
    ],
    "Stmt": ["", "LetStmt", "AssertStmt"],
}
_NUMBERS = {
    "bool": number_types.BoolFlags,
    "u8": number_types.Uint8Flags,
    "i32": number_types.Int32Flags,
    "i64": number_types.Int64Flags,
    "u64": number_types.Uint64Flags,
    "f64": number_types.Float64Flags,
}
# From halide_ir.fbs. An `Opaque` is a table that is only ever passed on.
_TABLES = {
    "Pipeline": "funcs:[Func] output_names:[str] requirements:[Stmt] func_names:[str] "
    "parameters:[Parameter] external_parameters:[ExternalParameter] buffers:[Buffer] "
    "halide_version:str serialization_version:str",
    "Func": "name:str origin_name:str output_types:[Type] required_types:[Type] required_dims:i32 "
    "args:[str] schedule:FuncSchedule init_def:Definition updates:[Definition] debug_file:str "
    "output_buffers:[str] extern_arguments:[ExternArgument] extern_name:str extern_mangling:u8 "
    "extern_device_api:u8 extern_proxy:Expr trace_loads:bool trace_stores:bool "
    "trace_realizations:bool trace_tags:[str] no_profiling:bool frozen:bool",
    "FuncSchedule": "store_level:LoopLevel compute_level:LoopLevel hoist_level:LoopLevel "
    "storage_dims:[StorageDim] bounds:[Bound] estimates:[Bound] wrappers:[Wrapper] memory_type:u8 "
    "memoized:bool asynchronous:bool ring_buffer:Expr eviction_key:Expr",
    "LoopLevel": "func:str stage:i32 var:str is_rvar:bool locked:bool",
    "StorageDim": "var:str alignment:Expr bound:Expr fold_factor:Expr fold_forward:bool",
    "Bound": "var:str min:Expr extent:Expr modulus:Expr remainder:Expr",
    "Wrapper": "caller:str func_index:i32",
    "ExternArgument": "arg_type:u8 func_index:i32 buffer:str expr:Expr image:str",
    "Definition": "is_init:bool predicate:Expr values:[Expr] args:[Expr] schedule:StageSchedule "
    "specializations:[Specialization] source_location:str",
    "Specialization": "condition:Expr definition:Definition failure_message:str",
    "StageSchedule": "rvars:[ReductionVariable] splits:[Split] dims:[Dim] prefetches:[Prefetch] "
    "fuse_level:FuseLoopLevel fused_pairs:[Opaque] touched:bool allow_race_conditions:bool "
    "atomic:bool override_associativity:bool",
    "ReductionVariable": "var:str min:Expr extent:Expr",
    "ReductionDomain": "defined:bool domain:[ReductionVariable] predicate:Expr frozen:bool",
    "Split": "old:str outer:str inner:str factor:Expr exact:bool tail:u8 split_type:u8",
    "Dim": "var:str for_type:u8 device_api:u8 dim_type:u8 partition:u8",
    "Prefetch": "name:str at:str source:str offset:Expr strategy:u8 param:str",
    "FuseLoopLevel": "level:LoopLevel aligned:[str] strategies:[u8]",
    "Parameter": "defined:bool is_buffer:bool type:Type dimensions:i32 name:str alignment:i32 "
    "constraints:[BufferConstraint] memory_type:u8",
    "BufferConstraint": "min:Expr extent:Expr stride:Expr min_estimate:Expr extent_estimate:Expr",
    "ExternalParameter": "is_buffer:bool type:Type dimensions:i32 name:str",
    "Buffer": "defined:bool name:str type:Type dimensions:i32 dims:[BufferDimension] data:[u8]",
    "BufferDimension": "min:i32 extent:i32 stride:i32",
    "Type": "code:u8 bits:u8 lanes:i32",
    "AssertStmt": "condition:Expr message:Expr",
    "IntImm": "value:i64 type:Type",
    "UIntImm": "value:u64 type:Type",
    "FloatImm": "value:f64 type:Type",
    "StringImm": "value:str",
    **dict.fromkeys(("Cast", "Reinterpret"), "value:Expr type:Type"),
    **dict.fromkeys(_BINARY, "a:Expr b:Expr"),
    "Not": "a:Expr",
    "Select": "condition:Expr true_value:Expr false_value:Expr",
    "Let": "name:str value:Expr body:Expr",
    "Call": "name:str args:[Expr] call_type:u8 func_index:i32 value_index:i32 image:str param:str "
    "type:Type",
    "Variable": "name:str type:Type param:str image:str domain:ReductionDomain",
}


def _slots(declaration: str) -> dict[str, tuple[int, str]]:
    """Each field's slot and type. A union takes two slots, the first for its kind."""
    fields, slot = {}, 0
    for name, _, declared in (field.partition(":") for field in declaration.split()):
        fields[name] = slot, declared
        slot += 2 if declared.strip("[]") in _UNIONS else 1
    return fields


_FIELDS = {table: _slots(declaration) for table, declaration in _TABLES.items()}


class Node:
    """One table, with its fields as attributes. A new one has empty fields unless given others."""

    def __init__(self, kind: str, stored: Table | None = None, /, **fields: Any) -> None:
        self.kind, self.stored = kind, stored
        vars(self).update(fields)

    def __getattr__(self, name: str) -> Any:
        if name not in _FIELDS.get(self.kind, ()):
            raise AttributeError(f"{self.kind} has no field {name}")
        slot, declared = _FIELDS[self.kind][name]
        value = _read(self.stored, slot, declared) if self.stored else _empty(declared)
        setattr(self, name, value)
        return value

    def replace(self, **changes: Any) -> Node:
        return Node(self.kind, **self.fields() | changes)

    def fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _FIELDS.get(self.kind, ())}

    def operands(self) -> dict[str, Any]:
        """The fields of an expression that hold an expression, or a list of them."""
        fields = _FIELDS.get(self.kind, {}).items()
        return {name: getattr(self, name) for name, (_, declared) in fields if "Expr" in declared}

    def walk(self) -> Iterator[Node]:
        """This expression and all those inside it, from left to right."""
        waiting = [self]
        while waiting:
            node = waiting.pop()
            yield node
            for operand in reversed(node.operands().values()):
                waiting += operand[::-1] if isinstance(operand, list) else [operand]

    def with_operands(self, change: Callable[[Node], Node]) -> Node:
        operands = {
            name: [*map(change, operand)] if isinstance(operand, list) else change(operand)
            for name, operand in self.operands().items()
        }
        return self.replace(**operands) if operands else self

    def rebuilt(self, change: Callable[[Node], Node]) -> Node:
        """This expression with `change` applied to each part, innermost first."""
        return change(self.with_operands(lambda each: each.rebuilt(change)))

    @property
    def constant(self) -> int | None:
        """The value of an expression that is made of integer literals."""
        if self.kind in _ARITHMETIC and (b := self.b.constant or 0) > 0:
            return None if (a := self.a.constant) is None else int(_ARITHMETIC[self.kind](a, b))
        return self.value if self.kind in ("IntImm", "UIntImm") else None


def decode(data: bytes) -> Node:
    require_known_halide()
    return Node("Pipeline", Table(data, Table(data, 0).Indirect(0)))


def _empty(declared: str) -> Any:
    if declared.startswith("["):
        return []
    if declared in _NUMBERS or declared == "str":
        return 0 if declared in _NUMBERS else ""
    return Node("UndefinedExpr" if declared == "Expr" else declared)


def _read(table: Table, slot: int, declared: str) -> Any:
    element = declared.strip("[]")

    def positions(slot: int, width: int) -> range:
        offset = table.Offset(4 + 2 * slot)
        if not offset:
            return range(0)
        start = table.Vector(offset) if element != declared else table.Pos + offset
        return range(
            start, start + width * (table.VectorLen(offset) if element != declared else 1), width
        )

    def child(kind: str, position: int) -> Node:
        return Node(kind, Table(table.Bytes, table.Indirect(position)))

    if declared == "[u8]":
        span = positions(slot, 1)
        return table.Bytes[span.start : span.stop]
    values: list[Any]
    if flags := _NUMBERS.get(element):
        values = [table.Get(flags, at) for at in positions(slot, flags.bytewidth)]
    elif element == "str":
        values = [table.String(at).decode() for at in positions(slot, 4)]
    elif element in _UNIONS:
        kinds = (_UNIONS[element][table.Bytes[at]] for at in positions(slot, 1))
        values = [*map(child, kinds, positions(slot + 1, 4))]
    else:
        values = [child(element, at) for at in positions(slot, 4)]
    return values if element != declared else values[0] if values else _empty(declared)


def encode(pipeline: Node) -> bytes:
    require_known_halide()
    if pipeline.stored:
        return bytes(pipeline.stored.Bytes)
    writer = _Writer()
    writer.builder.Finish(writer.table(pipeline), b"HLDE")
    return bytes(writer.builder.Output())


class _Writer:
    """FlatBuffers are built back to front, and an offset is a distance from the end."""

    def __init__(self) -> None:
        self.builder = flatbuffers.Builder()
        self.builder.ForceDefaults(True)  # Or -0.0 would be left out, as equal to 0.
        self._copies: dict[int, int] = {}

    def table(self, node: Node) -> int:
        if node.stored:
            return self._copy_of(node.stored.Bytes) - int(node.stored.Pos)
        slots: list[tuple[int, Any, Any]] = []
        for name, (slot, declared) in _FIELDS.get(node.kind, {}).items():
            value, union = getattr(node, name), _UNIONS.get(declared.strip("[]"))
            if union and isinstance(value, list):
                slots.append(
                    (slot, None, self._offset([union.index(v.kind) for v in value], "[u8]"))
                )
            elif union:
                slots.append((slot, _NUMBERS["u8"], union.index(value.kind)))
            flags = _NUMBERS.get(declared)
            slots.append(
                (slot + bool(union), flags, value if flags else self._offset(value, declared))
            )
        self.builder.StartObject(slots[-1][0] + 1 if slots else 0)
        for slot, flags, value in slots:
            if flags:
                self.builder.PrependSlot(flags, slot, value, 0)
            else:
                self.builder.PrependUOffsetTRelativeSlot(slot, value, 0)
        return int(self.builder.EndObject())

    def _offset(self, value: Any, declared: str) -> int:
        if declared == "str":
            return int(self.builder.CreateString(value))
        if declared == "[u8]":
            return int(self.builder.CreateByteVector(bytes(value)))
        if not declared.startswith("["):
            return self.table(value)
        offsets = [self._offset(each, declared[1:-1]) for each in value]
        self.builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self.builder.PrependUOffsetTRelative(offset)
        return int(self.builder.EndVector())

    def _copy_of(self, data: bytes) -> int:
        """The offset of the first byte of a file that was read, which is copied in once."""
        if id(data) not in self._copies:
            self.builder.Prep(8, 0)
            self._copies[id(data)] = self.builder.CreateByteVector(data + bytes(-len(data) % 8)) - 4
        return self._copies[id(data)]
