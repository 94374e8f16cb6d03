"""The sizes at which several variants are held against each other."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from harness.jobs.kinds import Sizes, SizesJob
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
    sized = _ask(workers, variants, request, Setup())
    named = all(each.full is None for each in sized)
    if named and len({variant.origin for variant in variants}) == 1:
        return Setup()
    shrunk = any(each.full and each.size != each.full for each in sized)
    return Setup(size=_largest([each.size for each in sized]), shrunk=shrunk)


def real_sizes(
    workers: Workers,
    variants: Sequence[VariantRef],
    request: Request,
    size: Size | None = None,
    earlier: Figures | None = None,
) -> tuple[Size | None, Size | None]:
    """The real size, and the part of it that every variant can be counted at within the budget.

    Both are None if no variant can be built. The part is no larger than that of `earlier`
    figures, so that the two can be compared.
    """
    sized = _ask(workers, variants, request, Setup("counted", size))
    full = _largest([each.full for each in sized])
    if any(each.full != full for each in sized):
        sized = _ask(workers, variants, request, Setup("counted", full))
    if not sized:
        return None, None
    limits = [each.size for each in sized]
    if earlier and tuple(earlier.full_size or ()) == full:
        limits.append(tuple(earlier.size or ()))
    affordable = [min(extents) for extents in zip(*limits, strict=False)]
    # One heavy variant must not shrink the size below what another's tiles need.
    needs = [tuple(map(min, each.least, each.size)) for each in sized]
    return full, _largest([tuple(affordable), *needs])


def _ask(
    workers: Workers, variants: Sequence[VariantRef], request: Request, setup: Setup
) -> list[Sizes]:
    """A variant that fails is left out here, and reports its error when it is run."""

    outcomes = workers.each(workers.run, [SizesJob(each, request, setup) for each in variants])
    return [outcome.result for outcome in outcomes if not outcome.error]


def _largest(sizes: Sequence[Size | None]) -> Size | None:
    return tuple(map(max, zip(*filter(None, sizes), strict=False))) or None
