"""Python's side of `sightings.h`: the calls that it watches, and their lines and variables."""

from __future__ import annotations

import os
import re
import subprocess
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import cycle, groupby
from pathlib import Path
from typing import NamedTuple

import halide as hl

from harness.cpp import text
from harness.cpp.compiling import halide_library
from harness.cpp.text import listing
from harness.schedule.calls import (
    DEFINE,
    MAKERS,
    SCHEDULING,
    UPDATE,
    FileLine,
    Observed,
    SeenCall,
    Spelling,
    seen_call,
)
from harness.schedule.names import AXES, is_numbered, plain_name

UNNAMED, UNNAMED_RVAR, RVAR = "unnamed", "unnamed rvar", "rvar"
_METHOD = re.compile(r"_ZN6Halide\d+(Func|Stage|ImageParam|RDom)(\d+)(\w+)")
_ASSIGNMENT = re.compile(r"_ZN6Halide\d+Func(TupleElement)?Ref(aS|pL|mI|mL|dV)E\w+")
_RENAMED = {"define_extern": DEFINE, "initialize_from_region": RVAR}
_GIVING = dict.fromkeys((*MAKERS, "copy_to_device", "copy_to_host"), "Func")
_GIVING |= dict.fromkeys((UPDATE, "specialize"), "Stage")


class Sighting(NamedTuple):
    """One call from the user's code that our library saw."""

    method: str
    name: str
    """Halide's, for the Func, Var or RVar."""
    number: int
    """The Func's stage, or the RVar's dimension."""
    address: int
    frames: tuple[FileLine, ...]
    """The user's, innermost first."""


class Declared(NamedTuple):
    """A Func, Var or RVar with no name, as in `Func blur;`, `Func levels[8];` or `Var x, y;`."""

    halide_name: str
    variable: str
    element: int | None
    """Its index, in an array."""
    label: str
    """Its variable, or its function's name where several functions each return an `out`."""
    place: FileLine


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


def observe(seen: Sequence[Sighting]) -> tuple[Observed, list[Declared]]:
    """What the code did, and the Funcs, Vars and RVars that it made with no name."""
    declared = declarations([each for each in seen if each.method == UNNAMED], ("Func", "Var"))
    declared += declarations([each for each in seen if each.method == UNNAMED_RVAR], ("RVar",))
    calls = [
        seen_call(each.method, each.name, each.number, each.frames)
        for each in seen
        if each.method not in (UNNAMED, UNNAMED_RVAR, RVAR)
    ]
    variables = _variables(calls, declared, [each for each in seen if each.method == RVAR])
    return Observed(calls, *variables, in_cpp=True), declared


def declarations(unnamed: Sequence[Sighting], types: Collection[str]) -> list[Declared]:
    found = []
    by_file = sorted(unnamed, key=lambda each: each.frames[0][0])
    for (file, line), on_line in groupby(by_file, lambda each: each.frames[0]):
        # An array's elements are made by one call, in a loop.
        made = [[*group] for _, group in groupby(on_line, lambda each: each.address)]
        declared = text.declarators(listing(file).lines[line - 1 :], types)
        if len({group[0].address for group in made}) != len(declared):
            continue
        for group, (name, is_array) in zip(made, cycle(declared)):
            function = text.function_returning(name, listing(file).lines, line)
            for index, each in enumerate(group):
                at = index if is_array else None
                found.append(Declared(each.name, name, at, function, (file, line)))
    returned = Counter(name for name, _ in {(e.variable, e.label) for e in found if e.label})
    return [
        each if each.label and returned[each.variable] > 1 else each._replace(label=each.variable)
        for each in found
    ]


def _variables(
    calls: Sequence[SeenCall], declared: Sequence[Declared], rvars: Sequence[Sighting]
) -> tuple[dict[str, Spelling], dict[str, Spelling]]:
    """Those of Funcs and inputs, and those of Vars and RVars, by Halide's name."""
    funcs, loop_vars = [*_receivers(calls)], [*_rvars(rvars)]
    for name, variable, index, _, place in declared:
        code = variable if index is None else f"{variable}[{index}]"
        (loop_vars if is_numbered(name) else funcs).insert(0, (name, code, place))
    for file in dict.fromkeys(file for call in calls for file, _ in call.frames):
        for kind, variable, name, line in text.names_given("\n".join(listing(file).lines)):
            namesakes = {name} | {call.func for call in calls if plain_name(call.func) == name}
            if kind in ("Var", "RVar"):
                loop_vars.append((name, variable, (file, line)))
            else:
                funcs += [(each, variable, (file, line)) for each in namesakes]
    top = calls[-1].frames[-1] if calls else None
    return _best(funcs, top), _best(loop_vars, top)


def _best(
    candidates: Sequence[tuple[str, str, FileLine]], top: FileLine | None
) -> dict[str, Spelling]:
    """For each name, the first variable that the line `top` can see, or else the first."""
    found: dict[str, Spelling] = {}
    for name, code, place in candidates:
        in_helper = bool(top and _scopes(*place) - _scopes(*top))
        if name not in found or (found[name].in_helper and not in_helper):
            found[name] = Spelling(code, in_helper)
    return found


def _receivers(calls: Sequence[SeenCall]) -> Iterator[tuple[str, str, FileLine]]:
    """A statement that only ever acted on one Func starts with that Func's variable."""
    by_statement: dict[tuple[str, range], list[SeenCall]] = defaultdict(list)
    for call in calls:
        by_statement[_statement(call.frames[0])].append(call)
    for (file, lines), own in by_statement.items():
        one_func = all(call.func == own[0].func and call.method not in MAKERS for call in own)
        if one_func and (variable := text.receiver(listing(file).lines[lines.start - 1])):
            yield own[0].func, variable, (file, lines.start)


def _rvars(rvars: Sequence[Sighting]) -> Iterator[tuple[str, str, FileLine]]:
    for (file, lines), made in groupby(rvars, lambda each: _statement(each.frames[0])):
        statement = " ".join(listing(file).lines[lines.start - 1 : lines.stop - 1])
        domains, domain = cycle(text.domains_declared(statement)), ""
        for each in made:
            domain = domain if each.number else next(domains, "")
            axis = f".{AXES[each.number]}" if each.number < len(AXES) else f"[{each.number}]"
            if domain:
                yield each.name, domain + axis, (file, lines.start)


def _scopes(file: str, line: int) -> set[FileLine]:
    return {(file, head) for head in text.scopes_around(listing(file).lines, line - 1)}


def _statement(place: FileLine) -> tuple[str, range]:
    file, line = place
    return file, listing(file).statement(line)
