"""The sizes at which several variants are held against each other."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from harness.jobs.kinds import Counted, SizesJob
from harness.spec.origin import VariantRef
from harness.spec.request import Request, Setup
from harness.workers.pool import Workers

if TYPE_CHECKING:
    from harness.analysis.figures import Figures

Size = tuple[int, ...]


def common_size(workers: Workers, variants: Sequence[VariantRef], request: Request) -> Setup:
    """One picture's size that suits every variant."""
    if request.size or len(variants) < 2:
        return Setup()
    # A variant that fails is left out here, and reports its error when it is run.
    outcomes = workers.each(workers.run, [SizesJob(each, request) for each in variants])
    sized = [outcome.result for outcome in outcomes if not outcome.error]
    named = all(each.full is None for each in sized)
    if named and len({variant.origin for variant in variants}) == 1:
        return Setup()
    shrunk = any(each.full and each.size != each.full for each in sized)
    return Setup(size=largest([each.size for each in sized]), shrunk=shrunk)


def common_part(counted: Sequence[Counted], earlier: Figures | None) -> Size | None:
    """The part of their real size that these variants are all traced at, so that their cache
    misses can be compared, with each other and with those of `earlier` figures.
    """
    parts = [each.part for each in counted if each.part is not None]
    if parts and earlier and earlier.size and tuple(earlier.full_size or ()) == counted[0].size:
        parts.append(tuple(earlier.size))
    affordable = tuple(map(min, zip(*parts, strict=False)))
    # One heavy variant must not shrink the size below what another's tiles need.
    needs = [tuple(map(min, each.least, each.part)) for each in counted if each.part]
    return largest([affordable, *needs]) or next(iter(parts), None)


def largest(sizes: Sequence[Size | None]) -> Size | None:
    return tuple(map(max, zip(*filter(None, sizes), strict=False))) or None
