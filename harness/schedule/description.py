"""What a baseline keeps of the code for one target: its identity, and enough to tell a change."""

from __future__ import annotations

from harness.schedule.directives import Directive, Nest
from harness.schedule.model import Model
from harness.schedule.names import Names


class Definition(Model):
    """Of a Func, an input or a plain Buffer, by the names that are shown."""

    name: str
    lines: list[str]
    uses: list[str]
    digest: str
    """Of the lines, with each name replaced by its place in `uses`."""


class Constraint(Model):
    buffer: str
    part: str
    """A min, extent or stride, or the alignment."""
    dimension: int | None
    value: str | None
    """None for an innermost stride that is left open."""


class Description(Model):
    algorithm: list[Definition]
    directives: list[Directive]
    nests: list[Nest]
    outputs: list[str]
    constraints: list[Constraint]
    names: Names
    """Directives, nests and outputs have Halide's names."""


class Input(Model):
    number: int
    sample: str
    """The name that its sample values are chosen by, which is the first that it had."""


class Code(Model):
    written: str
    lowered: str
    inputs: str
    """These three are digests."""
    target: str = ""
    description: Description | None = None
    outline: list[str] = []
    costs: dict[str, int] = {}
    """Of the machine code, at the real size."""
