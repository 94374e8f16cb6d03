"""Python's side of `sightings.h`: which calls it watches, and the lines that made them."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from pathlib import Path

import halide as hl

from harness.cpp import reading
from harness.cpp.compiling import halide_library
from harness.schedule.calls import DEFINE, MAKERS, SCHEDULING, UPDATE, FileLine, Observed, seen_call

UNNAMED, RVAR = "unnamed", "rvar"
_METHOD = re.compile(r"_ZN6Halide\d+(Func|Stage|ImageParam|RDom)(\d+)(\w+)")
_ASSIGNMENT = re.compile(r"_ZN6Halide\d+Func(TupleElement)?Ref(aS|pL|mI|mL|dV)E\w+")
_RENAMED = {"define_extern": DEFINE, "initialize_from_region": RVAR}
_GIVING = dict.fromkeys((*MAKERS, "copy_to_device", "copy_to_host"), "Func")
_GIVING |= dict.fromkeys((UPDATE, "specialize"), "Stage")


@cache
def halide_symbols() -> str:
    return binutils("nm", "--dynamic", "--defined-only", str(halide_library()))


def watching_flag() -> str:
    return f"-DWATCHED={' '.join(_watched())}"


def _watched() -> Iterator[str]:
    """A `WATCH` of sightings.h for each overload that defines or schedules in Halide's library."""
    for symbol in halide_symbols().split():
        if _ASSIGNMENT.fullmatch(symbol):
            yield f"WATCH(Stage, void, {DEFINE}, {symbol})"
        elif found := _METHOD.fullmatch(symbol):
            name, rest = found[3][: int(found[2])], found[3][int(found[2]) :]
            if rest.startswith("E") and (name in SCHEDULING or name in _RENAMED):
                result = _GIVING.get(name, "Word")
                yield f"WATCH({result}, {found[1]}, {_RENAMED.get(name, name)}, {symbol})"


def binutils(*command: str, given: str = "") -> str:
    """Nothing where the program is missing."""
    try:
        done = subprocess.run(command, input=given.encode(), capture_output=True)
    except FileNotFoundError:
        return ""
    return os.fsdecode(done.stdout)


def places(binary: str, addresses: Collection[int]) -> dict[int, list[FileLine]]:
    """The user's lines at each address, innermost first."""
    command = "addr2line", "--addresses", "--inlines", "--exe", binary
    printed = binutils(*command, given="\n".join(map(hex, addresses)))
    return {
        address: [
            (file, int(line))
            for file, line in re.findall(r"(?m)^(/.*):([1-9]\d*)", answer)
            if _is_users(file)
        ]
        for address, answer in zip(addresses, re.split(r"(?m)^0x\w+$", printed)[1:], strict=False)
    }


@cache
def _is_users(file: str) -> bool:
    path, others = Path(file).resolve(), (hl.install_dir(), "/usr/include", "/usr/lib")
    return path.is_file() and not any(path.is_relative_to(Path(each).resolve()) for each in others)


def observe(seen: Sequence[reading.Sighting]) -> tuple[Observed, list[reading.Declared]]:
    """What the code did, and the Funcs and Vars that it made with no name."""
    declared = reading.declarations([each for each in seen if each.method == UNNAMED])
    calls = [
        seen_call(each.method, each.name, each.number, each.frames)
        for each in seen
        if each.method not in (UNNAMED, RVAR)
    ]
    variables = reading.variables(calls, declared, [each for each in seen if each.method == RVAR])
    return Observed(calls, *variables, in_cpp=True), declared
