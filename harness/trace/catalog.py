"""Enters what the labels and tags of a run say into its Trace."""

from __future__ import annotations

import msgspec

from harness.errors import BadInput, LimitPassed
from harness.limits import MAX_DIMENSIONS, MAX_FUNCS, MAX_TUPLE_ELEMENTS
from harness.schedule.counts import CountsNote
from harness.schedule.model import Model, ScheduledFunc
from harness.trace import notes
from harness.trace.adapter import format1, format2
from harness.trace.events import STORE, UNPLACED, Label
from harness.trace.model import UNTYPED, Trace, TracedFunc, ValueType

_TYPE_TAG = "func_type_and_dim:"
_OLD_NOTES = {
    ("1", "func"): format1.FuncNote,
    ("2", "func"): format2.NamedFuncNote,
    ("2", "run"): format2.OldRunNote,
}


class Catalog:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._by_name: dict[str, TracedFunc] = {}
        self._pieces: list[str] = []

    def func(self, name: str) -> TracedFunc:
        if name not in self._by_name:
            if len(self._by_name) == MAX_FUNCS:
                raise LimitPassed(f"A run has more than the limit of {MAX_FUNCS:,} Funcs.")
            self._by_name[name] = TracedFunc(len(self._by_name), name)
            self._trace.funcs.append(self._by_name[name])
        return self._by_name[name]

    def func_of(self, label: Label) -> TracedFunc:
        """The Func that a load, store, realization, Produce or Consume is about."""
        func = self.func(label.name)
        if label.kind <= STORE:
            self._set_elements(func, label.element + 1)
            if label.bits and func.types[label.element] == UNTYPED:
                func.types[label.element] = ValueType(label.code, label.bits)
        if label.dimensions != UNPLACED:
            # Events other than loads and stores hold a min and an extent for each dimension.
            dimensions, odd = divmod(label.dimensions, 1 if label.kind <= STORE else 2)
            if odd:
                raise BadInput(f"The trace is damaged: a box of {label.name} lacks an extent.")
            self._set_dimensions(func, dimensions)
        return func

    def is_never_masked(self, func: TracedFunc) -> bool:
        """A tail predicates the calls of Funcs and ImageParams, and not those of a plain Buffer."""
        callers = (each for each in self._trace.funcs if func.halide_name in each.callees)
        return bool(func.note and func.note.embedded) and not all(f.inlined for f in callers)

    def read_tag(self, label: Label) -> None:
        if label.tag.startswith(_TYPE_TAG):
            self._read_types(label)
        elif label.tag.startswith(notes.PREFIX):
            self._read_note(label.tag)

    def _read_types(self, label: Label) -> None:
        """The tag holds a count of types, a code, bits and lanes for each, and then a box."""
        words = label.tag.removeprefix(_TYPE_TAG).split()
        numbers = [int(word) if word.isdecimal() and len(word) < 4 else 0 for word in words]
        if numbers and len(numbers) > 1 + 3 * numbers[0]:
            types = numbers[1 : 1 + 3 * numbers[0]]
            self._set_types(self.func(label.name), list(zip(types[::3], types[1::3], strict=True)))

    def _read_note(self, tag: str) -> None:
        version, _, rest = tag.removeprefix(notes.PREFIX).partition(" ")
        topic, _, piece = rest.partition(" ")
        if version not in ("1", "2", str(notes.VERSION)):
            raise BadInput(
                f"The trace's notes have format version {version[:20]}, and this halide-viz "
                f"reads up to version {notes.VERSION}. Upgrade halide-viz."
            )
        self._trace.version = int(version)
        self._pieces.append(piece)
        if topic == notes.CONTINUED:
            return
        text, self._pieces = "".join(self._pieces), []
        try:
            kind = _OLD_NOTES.get((version, topic)) or notes.TOPICS[topic]
            note = msgspec.json.decode(text, type=kind)
        except (KeyError, msgspec.MsgspecError) as error:
            raise BadInput(f"The trace's '{topic[:20]}' note is damaged: {error}.") from error
        self.add(note)

    def add(self, note: Model) -> None:
        if isinstance(note, ScheduledFunc):
            if note.role != "input" and not note.extern and not note.stages:
                raise BadInput(f"The trace's note on {note.name} is damaged: it has no definition.")
            func = self.func(note.name)
            func.note = note
            self._set_types(func, note.types)
            if note.role != "input":
                self._set_dimensions(func, len(note.args))
        elif isinstance(note, notes.BufferNote):
            if any(abs(number) > 2**31 for number in (*note.mins, *note.strides)):
                raise BadInput("The trace's 'buffer' note is damaged: a number passes 32 bits.")
            self.func(note.name).buffer = note
            self._set_dimensions(self.func(note.name), len(note.mins))
        elif isinstance(note, notes.MemoryNote):
            self._trace.memory = note
            for name, storage in note.funcs.items():
                self.func(name).storage = storage
        elif isinstance(note, CountsNote):
            self._trace.counts = note
        elif isinstance(note, notes.RunNote):
            self._trace.note = note
        elif isinstance(note, notes.CodeNote):
            self._trace.code = note
        elif isinstance(note, notes.RemarkNote):
            self._trace.remarks.append(note.text)
        elif isinstance(note, notes.FailureNote):
            self._trace.failure = note.message

    def _set_types(self, func: TracedFunc, types: list[tuple[int, int]]) -> None:
        self._set_elements(func, len(types))
        for element, (code, bits) in enumerate(types):
            if 0 < bits <= 64:
                func.types[element] = ValueType(code, bits)

    def _set_elements(self, func: TracedFunc, count: int) -> None:
        if count > MAX_TUPLE_ELEMENTS:
            raise LimitPassed(
                f"{func.halide_name} passes the limit of {MAX_TUPLE_ELEMENTS} Tuple elements."
            )
        func.types += [UNTYPED] * (count - len(func.types))

    def _set_dimensions(self, func: TracedFunc, dimensions: int) -> None:
        if dimensions > MAX_DIMENSIONS:
            raise LimitPassed(
                f"{func.halide_name} has {dimensions} dimensions. The limit is {MAX_DIMENSIONS}."
            )
        if func.dimensions not in (None, dimensions):
            raise BadInput(
                f"{func.halide_name} has {func.dimensions} dimensions in one event and "
                f"{dimensions} in another. Two runs need their 'Begin pipeline' lines."
            )
        func.dimensions = dimensions
