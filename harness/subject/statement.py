"""Asks Halide for a pipeline's loop nest and lowered statement, and reads the latter as a tree."""

from __future__ import annotations

import contextlib
import io
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import halide as hl

LET = re.compile(r"let (\S+) = (?!.*_halide_buffer_get_(?:min|extent|stride))")
"""Not the ones that unpack a Buffer, whose values the scope has."""
LOOP = re.compile(r"(?:for|parallel|gpu_\w+)(?:<\w+>)? \((.*)\)")
CONDITION = re.compile(r"(else )?if \((.*)\)|else")


@dataclass
class Statement:
    """One line, and the block that it opens."""

    text: str
    body: list[Statement] = field(default_factory=list)

    def produces(self) -> list[str]:
        """The Func whose Produce is all of the body, if one is."""
        steps = [each.text for each in self.body if not each.text.startswith("let ")]
        return (
            [steps[0].removeprefix("produce ")]
            if len(steps) == 1 and steps[0].startswith("produce ")
            else []
        )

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
        conditions = (each for each in self.root.walk() if CONDITION.fullmatch(each.text))
        return {name for each in conditions for name in each.produces()}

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
