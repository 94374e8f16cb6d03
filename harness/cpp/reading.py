"""Finds in the user's source what a Generator did: the lines that ran, and its variables."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import halide as hl

from harness.cpp.text import (
    declarators,
    function_returning,
    read_source,
    statements_that_ran,
    without_comments,
)


class Call(NamedTuple):
    """One call from the user's code to the bridge."""

    what: str
    address: int
    file: Path
    line: int


def code_that_ran(calls: Sequence[Call]) -> dict[Path, list[tuple[int, str]]]:
    """Each file's statements, with the number of their first line."""
    return {
        file: [*statements_that_ran(read_source(file), {call.line for call in own})]
        for file, own in _by_file(calls).items()
    }


def variables(unnamed: Sequence[Call]) -> Iterator[tuple[str, str, bool]]:
    """Halide's name, the user's, and whether that is an array, for each `Func blur;`,
    `Func levels[8];` or `Var x, y;`. Where several functions each return an `out`, it is called
    after its function.
    """
    found = [*_declarations(unnamed)]
    returned = Counter(name for name, _ in {(name, by) for _, name, _, by in found if by})
    for halide_name, name, is_array, function in found:
        yield halide_name, function if function and returned[name] > 1 else name, is_array


def _declarations(unnamed: Sequence[Call]) -> Iterator[tuple[str, str, bool, str]]:
    for file, calls in _by_file(unnamed).items():
        lines = without_comments(read_source(file)).split("\n")
        for line, on_line in groupby(calls, lambda call: call.line):
            # An array's elements are made by one call, in a loop.
            made = [[*group] for _, group in groupby(on_line, lambda call: call.address)]
            declared = declarators(lines[line - 1 :])
            if len({group[0].address for group in made}) != len(declared):
                continue
            for at, group in enumerate(made):
                name, is_array = declared[at % len(declared)]
                function = function_returning(name, lines, line)
                yield from ((call.what, name, is_array, function) for call in group)


def _by_file(calls: Sequence[Call]) -> dict[Path, list[Call]]:
    files = defaultdict(list)
    for call in calls:
        files[call.file].append(call)
    others = (hl.install_dir(), "/usr/include", "/usr/lib")
    own = (file for file in sorted(files) if not any(map(file.is_relative_to, others)))
    return {file: files[file] for file in own if file.is_file()}
