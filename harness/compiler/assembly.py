"""Reads LLVM's assembly for x86-64 and 64-bit Arm as blocks and loops, and sorts its instructions.

LLVM's comments say which block of the IR each block came from, which loop holds it, and which
instructions spill or reload a register.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["spill", "lane move", "multiply-add", "atomic", "load", "store"]

_COMMENT = r"(?:#+|//|;) "
_FUNCTION = re.compile(rf"\S+:\s+{_COMMENT}@(\S+)")
_BLOCK = re.compile(rf"(?:\.?L(BB\d+_\d+)|{_COMMENT}%bb\.\d+):\s*(?:{_COMMENT}%(\S.*))?")
_IN_LOOP = re.compile(r"in Loop: Header=(\w+)")
_PARENT = re.compile(r"Parent Loop (\w+)")
_TARGET = re.compile(r"\bL(BB\d+_\d+)")
_JUMP = re.compile(r"(?:jmpq?|retq?|b|br|ud2|brk)(?:\s|$)")
_CALL = re.compile(r"(?:callq?|blr?)\s+_*([^\s@]+)")
# The first alternative of each is x86's, and the second is Arm's.
_KINDS: dict[Kind, re.Pattern[str]] = {
    "spill": re.compile(r".*-byte (?:Folded )?(?:Spill|Reload)"),
    "lane move": re.compile(
        r"v?(?:pextr[bwdq]|pinsr[bwdq]|insertps|extractps)"
        r"|(?:[us]?mov|ins|ld[1-4]|st[1-4])\b.*\[\d+\](?!, v\d+(?:\.d)?\[0\]$)"
    ),
    "multiply-add": re.compile(
        r"vfn?m(?:add|sub)|v?pmadd|vp?dp[bw]|[fsu]?ml[as]|fn?m(?:add|sub)|(?:u|s|us|bf)dot"
    ),
    "atomic": re.compile(r"lock|xchg.*\(|lda?xr|cas|swp|(?:ld|st)(?:add|clr|eor|set|[su]m[ai])"),
    "store": re.compile(
        r"(?!lea|nop|prefetch|cmp|test|push|j|call|i?div|i?mul)"
        r"[^#]*%\w+(?:,\d)?\)(?: \{%k\d\})?\s*(?:#|$)|st"
    ),
    "load": re.compile(r"(?!lea|nop|prefetch)[^#]*\(,?%|ld"),
}


@dataclass(eq=False)
class Block:
    """Instructions that run in a row."""

    function: str
    label: str | None
    origin: str | None
    """The block of the IR that it was made from, as the IR spells its name."""
    lines: list[str] = field(default_factory=list)
    header: Block | None = None
    """That of the innermost loop that holds it. A loop's header is its own."""
    outer: Block | None = None
    """For a header: that of the loop around its own."""
    successors: list[Block] = field(default_factory=list)

    @property
    def callees(self) -> list[str]:
        """Without the underscores that some systems put before a name."""
        return [call[1] for call in map(_CALL.match, self.lines) if call]


def kinds_of(line: str) -> set[Kind]:
    """What an instruction does. A spill or a reload does not count as a store or a load."""
    kinds = {kind for kind, pattern in _KINDS.items() if pattern.match(line)}
    if "spill" in kinds:
        return kinds - {"load", "store"}
    return kinds - {"load"} if "store" in kinds else kinds


def read_blocks(assembly: str) -> list[Block]:
    """Those of all functions, in the order of the text."""
    blocks: list[Block] = []
    comments: dict[Block, str] = {}
    function = ""
    for line in assembly.splitlines():
        if found := _FUNCTION.match(line):
            function = found[1]
        elif found := _BLOCK.match(line):
            blocks.append(Block(function, found[1], found[2]))
            comments[blocks[-1]] = line
        elif blocks and re.match(r"\t[a-z]", line):
            blocks[-1].lines.append(line.strip())
        elif blocks and not blocks[-1].lines:
            comments[blocks[-1]] += line
    labelled = {block.label: block for block in blocks}
    for block, following in zip(blocks, [*blocks[1:], None], strict=True):
        if "Loop Header" in comments[block]:
            parents = _PARENT.findall(comments[block])
            block.header, block.outer = block, labelled[parents[-1]] if parents else None
        elif found := _IN_LOOP.search(comments[block]):
            block.header = labelled[found[1]]
        block.successors = [labelled[each] for each in _TARGET.findall("\n".join(block.lines))]
        falls_through = not (block.lines and _JUMP.match(block.lines[-1]))
        if falls_through and following and following.function == block.function:
            block.successors.append(following)
    return blocks
