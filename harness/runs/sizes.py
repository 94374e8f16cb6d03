"""The sizes at which several variants are held against each other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from harness.jobs.kinds import Job, Outcome, Task
from harness.spec.origin import VariantRef
from harness.spec.request import Request
from harness.workers.pool import Workers

if TYPE_CHECKING:
    from harness.analysis.figures import Figures

Size = tuple[int, ...]


def common_size(workers: Workers, variants: Sequence[VariantRef], request: Request) -> Request:
    """The request, with one picture's size that suits every variant."""
    if request.size or len(variants) < 2:
        return request
    sized = _ask(workers, "picture_size", variants, request)
    named = all(each.full_size is None for each in sized)
    if named and len({variant.origin for variant in variants}) == 1:
        return request
    shrunk = any(each.full_size and each.size != each.full_size for each in sized)
    return replace(request, size=_largest([each.size for each in sized]), shrunk=shrunk)


def real_sizes(
    workers: Workers,
    variants: Sequence[VariantRef],
    request: Request,
    earlier: Figures | None = None,
) -> tuple[Size | None, Size | None]:
    """The real size, and the part of it that every variant can be counted at within the budget.

    Both are None if no variant can be built. The part is no larger than that of `earlier`
    figures, so that the two can be compared.
    """
    sized = _ask(workers, "counted_size", variants, request)
    full = _largest([each.full_size for each in sized])
    if any(each.full_size != full for each in sized):
        sized = _ask(workers, "counted_size", variants, replace(request, time_size=full))
    if not sized:
        return None, None
    limits = [each.size or () for each in sized]
    if earlier and tuple(earlier.full_size or ()) == full:
        limits.append(tuple(earlier.size or ()))
    affordable = [min(extents) for extents in zip(*limits, strict=False)]
    # One heavy variant must not shrink the size below what another's tiles need.
    needs = [tuple(map(min, each.least_size or (), each.size or ())) for each in sized]
    return full, _largest([tuple(affordable), *needs])


def _ask(
    workers: Workers, task: Task, variants: Sequence[VariantRef], request: Request
) -> list[Outcome]:
    """A variant that fails is left out here, and reports its error when it is run."""

    def ask(variant: VariantRef) -> Outcome:
        return workers.run(Job(task, variant.origin, variant.name, request))

    return [outcome for outcome in workers.each(ask, variants) if not outcome.error]


def _largest(sizes: Sequence[Size | None]) -> Size | None:
    return tuple(map(max, zip(*filter(None, sizes), strict=False))) or None
