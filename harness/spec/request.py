"""A command's options, on their way down to the workers, and the ways that a job can build."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from harness.limits import Limits

Encoding = Literal["binary", "text"]
Samples = Literal["in_order", "by_name", "alike", "noise"]
Purpose = Literal["picture", "real"]
"""The counted size is the real one, or as much of it as the budget for a trace allows."""
Sweeps = dict[str, list[str]]
NoiseKind = Literal["integers", "unit floats", "floats"]
NOISES: dict[NoiseKind, str] = {
    "integers": "noise in its integer inputs",
    "unit floats": "noise from 0 to 1",
    "floats": "noise over the floats' whole range",
}


class Filling(NamedTuple):
    """What a pipeline's inputs hold: the sample, or noise in some and the sample in the rest."""

    kind: NoiseKind | Literal["sample"] = "sample"
    bits: frozenset[tuple[int, int]] = frozenset()
    """The seed of each input that holds noise, and how many of its low bits do."""


SAMPLE = Filling()


class Frames(NamedTuple):
    """What a pipeline's estimates decide of its Buffers, besides the size."""

    inputs: tuple[tuple[Sequence[int], Sequence[int]], ...] = ()
    """The mins and extents of the sample in each input that has no Buffer of its own."""
    outputs: tuple[Sequence[int], ...] = ()
    """The estimates whose proportions the outputs keep. With none, all have the whole size."""


@dataclass(frozen=True)
class Request:
    """Which schedules to take, and how to build, run and measure them. It is built once."""

    size: tuple[int, ...] | None = None
    params: dict[str, Any] = field(default_factory=dict)
    sweeps: Sweeps = field(default_factory=dict)
    """Each schedule has a variant for each of these values of a parameter."""
    inputs: dict[str, Any] = field(default_factory=dict, repr=False)
    """Arrays by the name of their input. The name "" stands for the first input."""
    input_sizes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """Their shapes at the real size, by the same names."""
    target: str | None = None
    """What the schedule is written for. By default $HL_JIT_TARGET, or else the host."""
    encoding: Encoding = "binary"
    portable: bool = False
    """Compile for 128-bit vectors and strict floats, so that every machine gives the same."""
    limits: Limits = field(default_factory=Limits)
    schedules: tuple[str, ...] = ()
    """By default all."""
    cache: int | None = None
    """The bytes of the simulated cache, if not the pipeline's own."""
    timed: bool = True
    time_size: tuple[int, ...] | None = None
    tolerance: float | None = None
    """For floats in a comparison. By default their rounding is measured."""
    note_files: bool = False
    """Fill the outcome's `files_read`."""
    cxxflags: tuple[str, ...] | None = None
    """In place of $CXXFLAGS."""

    def without(self, names: Collection[str]) -> Request:
        """Less these parameters, whether they are set or swept."""
        params = {name: each for name, each in self.params.items() if name not in names}
        sweeps = {name: each for name, each in self.sweeps.items() if name not in names}
        return replace(self, params=params, sweeps=sweeps)


@dataclass(frozen=True)
class Setup:
    """How one job builds its variant. A command builds each in several ways, for one Request."""

    purpose: Purpose = "picture"
    size: tuple[int, ...] | None = None
    """In place of the size that the request names for that purpose, or that a worker chooses."""
    shrunk: bool = False
    """`size` was cut to fit a budget, so it holds even against a pipeline that fixes its own."""
    samples: Samples = "in_order"
    """Inputs that were not given get pictures, dealt in order or by name. Noise fills all."""
    aliases: dict[str, str] = field(default_factory=dict)
    """For an input, the name that its samples go by in place of its own."""
    filling: Filling = SAMPLE
    """One of a comparison's noises, in place of some of those pictures."""
    frames: Frames | None = None
    """In place of its own, as where it must match another variant."""
    shipped: bool = False
    """The pipeline is told that the host is its target, as it would be on that machine."""
    strict: bool = False
    """Round floats as written, with no fused or reordered operations."""
