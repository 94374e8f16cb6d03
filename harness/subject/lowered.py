"""Asks Halide for a pipeline's loop nest and lowered statement, and reads allocations from it."""

from __future__ import annotations

import contextlib
import io
import math
import os
import re
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import halide as hl

from harness.trace.notes import STACK_LIMIT, FuncNote

_ALLOCATE = re.compile(r"allocate (.+?)\[\D+(\d+)((?: \* .*?)?)\](?: in (\w+))?( if .*)?")


def loop_nest(pipeline: hl.Pipeline) -> str:
    """What `print_loop_nest` writes, which is to descriptor 2 and not through Python."""
    sys.stderr.flush()
    with tempfile.TemporaryFile() as capture, contextlib.redirect_stdout(io.StringIO()):
        standard_error = os.dup(2)
        os.dup2(capture.fileno(), 2)
        try:
            pipeline.print_loop_nest()
        finally:
            os.dup2(standard_error, 2)
            os.close(standard_error)
        capture.seek(0)
        return capture.read().decode(errors="replace").rstrip()


def lowered_statement(pipeline: hl.Pipeline, target: hl.Target) -> str:
    quiet = target.with_feature(hl.TargetFeature.NoAsserts).with_feature(
        hl.TargetFeature.NoBoundsQuery
    )
    # Halide's warnings will be printed when the pipeline is compiled to run.
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        path = Path(folder, "lowered.stmt")
        pipeline.compile_to_conceptual_stmt(
            str(path), pipeline.infer_arguments(), hl.StmtOutputFormat.Text, quiet
        )
        return path.read_text(encoding="utf-8", errors="replace").rstrip()


@dataclass
class Allocation:
    """One `allocate` of a lowered statement. A Tuple has one for each element."""

    func: str
    element: int
    extents: list[int]
    """0 for an extent that is not a constant."""
    bytes: int
    on_stack: bool
    conditional: bool
    depth: int
    """How many blocks enclose it."""
    freed_after: str = ""


def find_allocations(statement: str) -> list[Allocation]:
    found: list[Allocation] = []
    live: dict[str, Allocation] = {}
    blocks: list[tuple[int, str]] = []  # The indent and first line of each enclosing block.
    for line in statement.splitlines():
        text = line.lstrip()
        indent = len(line) - len(text)
        while blocks and text and blocks[-1][0] >= indent:
            blocks.pop()
        if allocate := _ALLOCATE.fullmatch(text):
            live[allocate[1]] = _read_allocation(allocate, len(blocks))
            found.append(live[allocate[1]])
        elif text.startswith("free "):
            live.pop(text.removeprefix("free "), None)
        else:
            for name, allocation in live.items():
                if re.search(rf"(?<![\w$.]){re.escape(name)}\[", text) if name in text else None:
                    allocation.freed_after = _last_user(allocation, [first for _, first in blocks])
        if text.endswith("{"):
            blocks.append((indent, text))
    return found


def _read_allocation(allocate: re.Match[str], depth: int) -> Allocation:
    name, bits, product, memory, condition = allocate.groups()
    func, _, element = name.partition(".")
    # Padding is written around the whole product, as in `(16 * 4 + 1)`.
    product = re.sub(r"^ \* \((.* \* .*|\d+) \+ \d+\)$", r" * \1", product)
    extents = [int(extent) if extent.isdecimal() else 0 for extent in product.split(" * ")[1:]]
    size = math.prod(extents) * ((int(bits) + 7) // 8)
    fits = 0 < size <= STACK_LIMIT
    on_stack = (
        memory == "Register" or (memory == "Stack" and size <= STACK_LIMIT) or (not memory and fits)
    )
    return Allocation(
        func,
        int(element) if element.isdecimal() else -1 if element else 0,
        extents,
        size,
        on_stack,
        bool(condition),
        depth,
    )


def _last_user(allocation: Allocation, blocks: list[str]) -> str:
    """The Func whose Produce holds this use and ends before the allocation's next use could."""
    producers = [first.removeprefix("produce ").removesuffix(" {") for first in blocks]
    for at in range(allocation.depth, len(blocks)):
        if not blocks[at].startswith(("produce ", "consume ")):
            break  # Halide never frees inside a loop or a branch.
        if blocks[at].startswith("produce ") and producers[at] != allocation.func:
            return producers[at]
    outer = [
        at for at in range(min(allocation.depth, len(blocks))) if blocks[at].startswith("produce ")
    ]
    return producers[outer[-1]] if outer else ""


def note_allocations(note: FuncNote, allocations: list[Allocation]) -> None:
    """Record how a Func is allocated. Loop partitioning may allocate it in several places."""
    own = [each for each in allocations if each.func == note.name and each.element >= 0]
    if not own:
        return
    note.on_stack = all(each.on_stack for each in own)
    note.on_heap = not any(each.on_stack or each.conditional for each in own)
    if len({each.freed_after for each in own}) == 1:
        note.freed_after = own[0].freed_after
    elements = {each.element for each in own}
    if any(each.bytes for each in own if each.on_stack):
        note.stack_bytes = sum(
            max(each.bytes * each.on_stack for each in own if each.element == element)
            for element in elements
        )
    note_extents(note, own)


def note_extents(note: FuncNote, own: list[Allocation]) -> None:
    """Constant extents show the folds. A ring buffer adds a dimension after the Func's own."""
    if all(len(each.extents) >= len(note.args) for each in own):
        columns = list(zip(*(each.extents for each in own), strict=False))[: len(note.args)]
        note.allocated_extents = [max(column) if all(column) else 0 for column in columns]
