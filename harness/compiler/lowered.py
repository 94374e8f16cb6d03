"""Asks Halide for a pipeline's loop nest and its lowered code."""

from __future__ import annotations

import contextlib
import io
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

import halide as hl

from harness.compiler.parsing import Parser
from harness.compiler.tree import Branch, Let, Produce, Statement, Type

_STAND_IN = re.compile(r"odd\$name\$(\d+)\$")


class Lowered:
    """The untraced code, as text and as a tree."""

    def __init__(self, text: str, names: Iterable[str], buffers: Mapping[str, Type]) -> None:
        """Halide prints `names` as they are, so those that are no plain words get stand-ins."""
        self.text = text
        odd = sorted({name for name in names if re.search(r"[^\w$.]", name)}, key=len, reverse=True)
        if odd:
            pattern = rf"(?<![\w$])(?:{'|'.join(map(re.escape, odd))})(?![\w$])"
            text = re.sub(pattern, lambda found: f"odd$name${odd.index(found[0])}$", text)

        def real_name(word: str) -> str:
            return _STAND_IN.sub(lambda found: odd[int(found[1])], word) if odd else word

        self.root = Parser(buffers, real_name).statement(text)

    def guarded(self) -> set[str]:
        """The Funcs that are produced only under a condition."""
        branches = (each for each in self.root.walk() if isinstance(each, Branch))
        return {name for each in branches if (name := only_produces(each))}


def only_produces(block: Statement) -> str | None:
    """The Func whose Produce is all that a block does, if one is."""
    match [each for each in block.body if not isinstance(each, Let)]:
        case [Produce(name=name)]:
            return name
    return None


def lowered_text(pipeline: hl.Pipeline, target: hl.Target) -> str:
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
