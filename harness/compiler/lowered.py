"""Asks Halide for a pipeline's loop nest and lowered statement, and reads the latter as a tree."""

from __future__ import annotations

import contextlib
import io
import os
import re
import sys
import tempfile
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import halide as hl

from harness.compiler.expressions import Scope, evaluate

# Not the ones that unpack a Buffer, whose values the scope has.
_LET = re.compile(r"let (\S+) = (?!.*_halide_buffer_get_(?:min|extent|stride))(.*)")
_LOOP = re.compile(r"(for|parallel|gpu_\w+)(?:<\w+>)? \((.*)\)")
_CONDITION = re.compile(r"(?:else )?if \((.*)\)|else")
_ALLOCATE = re.compile(r"allocate (\S+?)\[(\D+(\d+))(?: \* (.*?))?\](?: in (\w+))?(?: if (.*))?")

Variables = ChainMap[str, Callable[[], Any]]
"""A Scope that a `let` or a loop can add to."""


class For(NamedTuple):
    kind: str
    name: str
    first: str
    extent: str


class Allocate(NamedTuple):
    name: str
    """The Func's, and after a dot the number of any Tuple element."""
    type: str
    value_bytes: int
    product: str
    """Of its extents, or empty for a single value."""
    memory: str | None
    condition: str | None

    @property
    def func(self) -> str:
        return self.name.partition(".")[0]


@dataclass
class Statement:
    """One line, and the block that it opens."""

    text: str
    body: list[Statement] = field(default_factory=list)

    @cached_property
    def loop(self) -> For | None:
        found = _LOOP.fullmatch(self.text)
        return For(found[1], *split_outside_brackets(found[2], ", ")) if found else None

    @cached_property
    def allocate(self) -> Allocate | None:
        if not (found := _ALLOCATE.fullmatch(self.text)):
            return None
        name, value_type, bits, product, memory, condition = found.groups()
        return Allocate(name, value_type, (int(bits) + 7) // 8, product or "", memory, condition)

    @cached_property
    def condition(self) -> str | None:
        """That of an `if` or an `else if`. A plain `else` has one that always holds."""
        found = _CONDITION.fullmatch(self.text)
        return (found[1] or "1") if found else None

    @property
    def is_else(self) -> bool:
        return self.text.startswith("else")

    def scope_after(self, scope: Variables) -> Variables:
        """Only a `let` adds to it."""
        let = _LET.match(self.text)
        return scope.new_child({let[1]: cache(partial(evaluate, let[2], scope))}) if let else scope

    def produces(self) -> list[str]:
        """The Func whose Produce is all of the body, if one is."""
        steps = [each.text for each in self.body if not each.text.startswith("let ")]
        if len(steps) == 1 and steps[0].startswith("produce "):
            return [steps[0].removeprefix("produce ")]
        return []

    def walk(self) -> Iterator[Statement]:
        yield self
        for inner in self.body:
            yield from inner.walk()


class Lowered:
    """The untraced code, with each name that is no plain word replaced by one that is."""

    def __init__(self, pipeline: hl.Pipeline, target: hl.Target, names: Iterable[str]) -> None:
        self.text = _lowered_text(pipeline, target)
        odd = sorted({n for n in names if re.search(r"[^\w$.]|^\d+$", n)}, key=len, reverse=True)
        self._words = {name: f"odd$name${number}$" for number, name in enumerate(odd)}
        self.root = Statement("")
        blocks = [self.root]
        for line in self.plain(self.text).splitlines():
            text = line.strip()
            if text.startswith("}"):
                blocks.pop()
                # A later branch of a fork has no keyword of its own.
                text = "fork {" if text == "} {" else text[1:].strip()
            if text:
                blocks[-1].body.append(Statement(text.removesuffix(" {")))
            if text.endswith("{"):
                blocks.append(blocks[-1].body[-1])

    def guarded(self) -> set[str]:
        """The Funcs that are produced only under a condition, by their names in the tree."""
        return {name for each in self.root.walk() if each.condition for name in each.produces()}

    def scope(self, given: Scope) -> Variables:
        """`given` has the scalar inputs, and the mins, extents and strides of all Buffers."""
        return ChainMap({self.plain(name): value for name, value in given.items()})

    def plain(self, text: str) -> str:
        """A name, or any text, as it reads in the tree."""
        if not self._words:
            return text
        pattern = rf"(?<![\w$])(?:{'|'.join(map(re.escape, self._words))})(?![\w$])"
        return re.sub(pattern, lambda found: self._words[found[0]], text)


def _lowered_text(pipeline: hl.Pipeline, target: hl.Target) -> str:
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


def split_outside_brackets(text: str, separator: str) -> list[str]:
    parts = [""]
    for piece in text.split(separator):
        whole = parts[-1].count("(") == parts[-1].count(")")
        parts[-1:] = [parts[-1], piece] if whole else [parts[-1] + separator + piece]
    return parts[1:]
