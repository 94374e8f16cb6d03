"""Steps through the code that Halide lowers for CUDA, with its own index expressions.

It shares nothing with halide-viz: an access is one load or store of that code, run by one warp.
"""

import re
from collections import Counter, defaultdict
from contextlib import suppress
from functools import cache

import numpy as np

BYTES = {"uint8": 1, "uint16": 2, "int32": 4, "float32": 4, "int64": 8}
FUNCTIONS = {"min": np.minimum, "max": np.maximum, "select": np.where, "let": lambda _, body: body}
FUNCTIONS |= dict.fromkeys(["int32", "uint32", "int64", "uint64"], np.int64)
AS_PYTHON = {
    r"\((u?int\d+)\)": "",  # The type of what follows.
    r"\(let (\w+) = ": r"let(\1 := ",
    " in ": ", ",
    "/": "//",
    "&&": "&",
    r"\|\|": "|",
    "!(?!=)": "True ^ ",
}


class Unknown(Exception):
    """A value that was loaded, or a pointer."""


def identifier(name):
    return re.sub(r"[.$]", "_", name)


@cache
def as_python(text):
    """Halide brackets every operand, so Python's precedence does no harm."""
    if re.search(r'["[]| \*\)', text):
        raise Unknown(text)
    text = identifier(text)
    for pattern, replacement in AS_PYTHON.items():
        text = re.sub(pattern, replacement, text)
    return compile(text, text, "eval")


def evaluate(text, scope):
    try:
        return eval(as_python(text), dict(FUNCTIONS), {identifier(n): v for n, v in scope.items()})
    except NameError as error:
        raise Unknown(text) from error


def arguments(text):
    """Those of a call, from after its opening bracket."""
    parts, depth = [""], 0
    for character in text:
        depth += (character == "(") - (character == ")")
        if character == "," and not depth:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts]


def parse(text):
    blocks = [[]]
    for line in map(str.strip, text.replace(".shared_size[0]", ".shared_size").splitlines()):
        if line.startswith("}"):
            blocks.pop()
            line = line[1:].strip()
        blocks[-1].append((line.removesuffix(" {"), []))
        if line.endswith("{"):
            blocks.append(blocks[-1][-1][1])
    return blocks[0]


class Machine:
    """Inside a block, each value is an array over its threads, and `live` says which run."""

    def __init__(self, text, types):
        self.launches, self.cells, self.shared = [], {}, set()
        self.sectors, self.ways = defaultdict(list), []
        self.bytes = {name: BYTES[each] for name, each in types.items()}
        self.run(parse(text), {}, np.ones(1, bool))

    def run(self, block, scope, live):
        scope, left = dict(scope), live

        def value(text, scope=scope):
            return evaluate(text, scope | self.cells)

        for line, body in block:
            if launch := re.search(r'= halide_cuda_run\(\S+, "\S+", (.*)', line):
                numbers = [int(value(n)) for n in arguments(launch[1])[:7]]
                self.launches.append((numbers[:3], numbers[3:6], numbers[6]))
            elif cell := re.fullmatch(r"(\S+\.shared_size) = (.*)", line):
                self.cells[cell[1]] = value(cell[2])
            elif loop := re.fullmatch(r"(for|gpu_block|gpu_thread)\S* \((.*)\)", line):
                name, first, extent = arguments(loop[2])
                first, extent = value(first), value(extent)
                if loop[1] == "gpu_thread":
                    self.threads(body, scope, name, int(extent), live)
                for at in range(int(np.max(extent)) if loop[1] != "gpu_thread" else 0):
                    self.run(body, scope | {name: first + at}, live & (at < extent))
            elif branch := re.fullmatch(r"(else )?if \((.*)\)|(else)", line):
                among = left if branch[1] or branch[3] else live
                holds = np.asarray(value(branch[2] or "1"), bool)
                left = among & ~holds
                if (among & holds).any():
                    self.run(body, scope, among & holds)
            elif found := re.fullmatch(r"allocate (\S+?)\[(\w+) .* in GPUShared", line):
                self.shared.add(found[1])
            elif body:
                self.run(body, scope, live)
            elif let := re.fullmatch(r"let (\S+) = (.*)", line):
                self.access(let[2], False, value, live)
                with suppress(Unknown):
                    scope[let[1]] = value(let[2])
            elif store := re.fullmatch(r"(\S+?\[.*?\]) = (.*)", line):
                self.access(store[1], True, value, live)
                self.access(store[2], False, value, live)

    def threads(self, body, scope, name, extent, live):
        """Each loop over threads makes every thread so far into `extent` of them."""
        ids = {n: np.repeat(each, extent) for n, each in scope.items() if np.ndim(each)}
        ids[name] = np.tile(np.arange(extent), len(live))
        self.run(body, scope | ids, np.repeat(live, extent))

    def access(self, text, stores, value, live):
        for name, index in re.findall(r"([\w$.]+)\[(.*?)\]", text):
            if name not in self.shared and name not in self.bytes:
                continue
            offsets = np.broadcast_to(value(index), live.shape)
            for start in range(0, len(live), 32):
                warp = offsets[start : start + 32][live[start : start + 32]].tolist()
                if warp and name in self.shared:  # All that is shared here has four bytes.
                    self.ways.append(max(Counter(word % 32 for word in set(warp)).values()))
                elif warp:
                    touched = {offset * self.bytes[name] // 32 for offset in warp}
                    self.sectors[name, stores].append(len(touched))
