"""Cuts a pipeline's optimized LLVM IR down to a skeleton, which counts how often each block runs.

All that is left is the branches, the sums that decide them, and a counter in each block. None of
that touches data or depends on the target, so this machine can run the skeleton of any other.
Every check in the code is taken to pass.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from harness.compiler.intrinsics import with_portable_intrinsics

ENTRY = "pipeline"
"""What the pipeline's function must be called. Halide names its tasks' functions after it."""
BRANCH = re.compile(r"br i1 (\S+), label (\S+), label (%[-\w.]+)")

_VALUE = re.compile(r"%[-\w.]+")
_DEFINE = re.compile(
    rf"(?ms)^define [^@\n]*@({ENTRY}(?:_par_for\w+|_fork\w+)?)\((.*?)\{{\n(.*?)^\}}"
)
_CALL = re.compile(r"\bcall [^@]*?(\S+) @([\w.]+)\(")
_POINTER = re.compile(r"(?:, |\()ptr [^%@,]*([^\s,]+)(?!.*, ptr )")
_FAILURE = re.compile(r"%(?:assert_failed|q\.assert-20failed)")
_PORTABLE = re.compile(r"llvm\.(?!x86|aarch64|masked|vp\.|vscale|stacksave)|portable\.")
_GIVE_UP = "store i64 -1, ptr @fuel"


class Skeleton:
    def __init__(self, ir: str) -> None:
        self.blocks: list[tuple[str, str]] = []
        """The function and the name of each. `@counters` has its visits and copied bytes."""
        self._header_tags = _header_tags(ir)
        self._spellings: dict[str, str] = {}
        ir = re.sub(r'"[^"\n]*"', self._as_word, re.sub(r"(?m)^[@!].*", "", ir))
        ir = re.sub(r" *;.*|, !(?!tbaa).*| #\d+", "", ir)
        ir = re.sub(r"\n +(i\d+ -?\d+, label|\])", r" \1", ir)  # A switch takes several lines.
        ir, intrinsics = with_portable_intrinsics(ir)
        parts = [Path(__file__).with_suffix(".ll").read_text(encoding="utf-8"), *intrinsics]
        parts += re.findall(r"(?m)^%\S+ = type .*", ir)
        for name, signature, body in _DEFINE.findall(ir):
            parameters = re.findall(r"(?:^|, )(\w+) [^%]*(%[-\w.]+)", signature)
            typed = (f"{kind} {'noalias ' * (kind == 'ptr')}{value}" for kind, value in parameters)
            lines = [line.strip() for line in body.splitlines() if line]
            values = _Values(lines, {value for _, value in parameters}, self._header_tags)
            parts.append(f"define internal i32 @{name}({', '.join(typed)}) {{")
            parts += [*_needed([*self._steps(name, lines, values)]), "}"]
            parts += _start([kind for kind, _ in parameters]) if name == ENTRY else ()
        parts.append(f"@counters = global [{2 * len(self.blocks)} x i64] zeroinitializer")
        self.text = "\n".join(parts)

    def _as_word(self, quoted: re.Match[str]) -> str:
        word = "q." + re.sub(r"[^\w.]", lambda odd: f"-{ord(odd[0]):x}", quoted[0][1:-1])
        self._spellings[word] = quoted[0]
        return word

    def _steps(self, function: str, lines: list[str], values: _Values) -> Iterator[str]:
        # The dashes keep a new name from being one of the pipeline's own.
        for number, line in enumerate(lines):
            fresh, counter = f"%--step.{number}", 2 * len(self.blocks) - 2
            if line.endswith(":"):
                self.blocks.append((function, self._spellings.get(line[:-1], line[:-1])))
                yield line
            elif line.startswith(("br ", "switch ", "ret ", "unreachable")):
                yield f"{fresh} = call i64 @count(ptr @counters, i64 {counter}, i64 1)"
                yield from _leave(line, values.data, fresh)
            elif size := re.search(r"@llvm\.mem(?:set|cpy|move).*, i64 (\S+), i1", line):
                if values.is_header(_VALUE.findall(line)[0]):
                    yield line
                elif size[1] not in values.data:
                    copied = f"i64 {counter + 1}, i64 {size[1]}"
                    yield f"{fresh} = call i64 @count(ptr @counters, {copied})"
            else:
                yield from _replace(line, values, fresh)


class _Values:
    """Which of a function's values come from data, and which from sizes and scalars alone."""

    def __init__(self, lines: list[str], parameters: set[str], header_tags: set[str]) -> None:
        self._parameters, self._header_tags = parameters, header_tags
        self._made = dict(line.split(" = ", 1) for line in lines if line.startswith("%"))
        users = defaultdict(list)
        for value, text in self._made.items():
            for operand in _VALUE.findall(text) if "@halide_" not in text else ():
                users[operand].append(value)
        waiting = [value for value, text in self._made.items() if self._reads_data(text)]
        self.data: set[str] = set()
        while waiting:
            if (value := waiting.pop()) not in self.data:
                self.data.add(value)
                waiting += users[value]

    def _reads_data(self, text: str) -> bool:
        if text.startswith("load ") or "@llvm.masked.load" in text:
            tag = text.partition("!tbaa ")[2]
            return tag not in self._header_tags if tag else not self.is_header(_pointer(text))
        if call := _CALL.search(text):
            return not (_PORTABLE.match(call[2]) or _runtime_result(call))
        return text.startswith(("atomicrmw", "cmpxchg"))

    def is_header(self, pointer: str) -> bool:
        """Whether it points into a Buffer's description or a task's closure, which hold no data."""
        while (text := self._made.get(pointer, "")).startswith("getelementptr"):
            pointer = _pointer(text)
        return pointer in self._parameters or text.startswith(("alloca {", "alloca %struct"))


def _replace(line: str, values: _Values, fresh: str) -> list[str]:
    """What the skeleton has in place of an instruction that ends no block."""
    value, call = line.rpartition(" = ")[0], _CALL.search(line)
    if store := re.match(r"store (<.*?>|\S+) ([^\s,]+)", line):
        if not values.is_header(pointer := _pointer(line)):
            return []
        if store[2] in values.data:
            return [
                f"{fresh} = load {store[1]}, ptr @data",
                f"store {store[1]} {fresh}, ptr {pointer}",
            ]
        return [line]
    if call and call[2].startswith("halide_do_par"):
        if values.data.isdisjoint(_VALUE.findall(line.rpartition(" = ")[2])):
            return [line]
        return [_GIVE_UP, f"{value} = add i32 0, 0"]  # Data decides how many tasks there are.
    if call and (result := _runtime_result(call)):
        return [f"{value} = {result}"] if value else []
    if call and "ptr " in line and not call[2].startswith(("llvm.", "halide_")):
        return [_GIVE_UP]  # An extern stage, which may ask for any region of its inputs.
    return [line] if value and value not in values.data else []


def _leave(line: str, data: set[str], visits: str) -> list[str]:
    """A block's last instruction. It keeps its targets, which the phis there expect."""
    way = f"{visits}.way"
    if branch := BRANCH.match(line):
        condition, *targets = branch.groups()
        avoided = [bool(_FAILURE.match(each)) for each in targets]
        if condition in data and not any(avoided):  # No other thread makes an atomic try again.
            avoided = [each.startswith("%casloop.start") for each in targets]
        if any(avoided):
            return [line.replace(condition, "false" if avoided[0] else "true", 1)]
        if condition in data:
            return [f"{way} = call i1 @guess(i64 {visits})", line.replace(condition, way, 1)]
    elif switch := re.match(r"switch (\S+) (%\S+), label \S+ \[ \S+ \S+ label (\S+)", line):
        kind, condition, first = switch.groups()
        if _FAILURE.match(first):  # Halide makes up to 63 checks at once, numbered from 0.
            return [line.replace(condition, "63", 1)]
        if condition in data:
            return [f"{way} = load {kind}, ptr @data", line.replace(condition, way, 1)]
    return ["ret i32 0" if line.startswith("ret ") else line]


def _runtime_result(call: re.Match[str]) -> str | None:
    """For a call to Halide's runtime: an instruction that gives its result when all goes well."""
    kind, name = call.groups()
    if name == "halide_memoization_cache_lookup":
        return "add i32 0, 1"  # A miss.
    results = {"i32": "add i32 0, 0", "ptr": "inttoptr i64 4096 to ptr"}
    return results.get(kind) if name.startswith("halide_") else None


def _pointer(text: str) -> str:
    """The address that a load, a store or a getelementptr starts from."""
    found = _POINTER.search(text.rpartition("}")[2])
    return found[1] if found else ""


def _header_tags(ir: str) -> set[str]:
    """The alias tags of the runtime's C++. Halide gives those of data another root."""
    nodes = dict(re.findall(r"(?m)^(!\d+) = !\{(.*)\}", ir))

    def root(tag: str) -> str:
        parent = re.search(r"!\d+", nodes[tag])
        return root(parent[0]) if parent and parent[0] in nodes else nodes[tag]

    return {tag for tag in nodes if root(tag) == '!"Simple C++ TBAA"'}


def _needed(steps: list[str]) -> Iterator[str]:
    """The steps that have an effect, and those whose values they use."""
    made = {step.partition(" = ")[0]: step for step in steps if step.startswith("%")}
    waiting = [step for step in steps if re.match(r"[^%]|.* @(?:count|halide_do_par\w+)\(", step)]
    needed = set(waiting)
    while waiting:
        operands = {made[each] for each in _VALUE.findall(waiting.pop()) if each in made} - needed
        needed |= operands
        waiting += operands
    for step in filter(needed.__contains__, steps):
        # Of the constants, such as names and tables, only the addresses were ever needed.
        yield re.sub(
            rf"(ptr (?:nonnull )?)@(?!{ENTRY}|counters|data|fuel)[-\w.]+",
            r"\1@data",
            step.partition(", !tbaa")[0],
        )


def _start(kinds: list[str]) -> Iterator[str]:
    """A function that takes the pipeline's arguments from an array of 64-bit slots."""
    yield "define i32 @start(ptr %slots) {"
    for at, kind in enumerate(kinds):
        yield f"%slot{at} = getelementptr i64, ptr %slots, i64 {at}"
        yield f"%value{at} = load {kind}, ptr %slot{at}"
    typed = ", ".join(f"{kind} %value{at}" for at, kind in enumerate(kinds))
    yield f"%status = call i32 @{ENTRY}({typed})\nret i32 %status\n}}"
