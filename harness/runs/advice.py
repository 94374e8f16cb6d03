"""Finds the fixes that need a worker, and tries each on a copy before it is shown."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from harness.errors import HarnessError
from harness.jobs.kinds import DesignJob
from harness.schedule.directives import Directive, Plan
from harness.schedule.editing import Edit
from harness.spec.origin import VariantRef
from harness.spec.request import Request, Setup
from harness.workers.pool import Workers

if TYPE_CHECKING:
    from harness.analysis.figures import Diagnosis, Figures
    from harness.trace.model import Trace

MOST_SHOWN = 3
Measure = Callable[[VariantRef], "Figures | HarnessError"]


class Adviser:
    """For one run. Its methods change the diagnoses in that run's figures."""

    def __init__(
        self, workers: Workers, variant: VariantRef, request: Request, setup: Setup, trace: Trace
    ) -> None:
        self._workers, self._job, self._trace = workers, DesignJob(variant, request, setup), trace

    def complete(self, figures: Figures) -> None:
        """Give the design's fix to each diagnosis that has no other."""
        from harness.analysis.diagnoses import distinct

        fixed = (next(self._fixed(each, figures), each) for each in figures.diagnoses)
        figures.diagnoses = distinct(fixed)

    def verify(self, figures: Figures, measure: Measure, wanted: int) -> None:
        """Try fixes until `wanted` have helped. A diagnosis that none helps is dropped, and one
        that was not tried loses its fix.
        """
        from harness.analysis.diagnoses import DESIGNED, with_fix
        from harness.analysis.diagnoses.gpu_limits import REFUSALS
        from harness.analysis.diagnoses.judging import helps

        results: dict[Edit, Figures | HarnessError] = {}

        def passes(fixed: Diagnosis, original: Diagnosis) -> bool:
            if fixed.edit not in results:
                schedule = tuple(fixed.edit.applied_to(self._trace.note.directives))
                plan = Plan(schedule, tuple(self._trace.note.outline), amends=True)
                results[fixed.edit] = measure(replace(self._job.variant, plan=plan))
            after = results[fixed.edit]
            is_rewrite = fixed.edit != original.edit
            return not isinstance(after, HarnessError) and helps(
                original, figures, after, is_rewrite
            )

        kept: list[Diagnosis] = []
        for each in figures.diagnoses:
            # A fix that fails takes a compile too, so the search for others has to end.
            is_open = sum(any(k.edit) for k in kept) < wanted and len(results) < 2 * wanted + 2
            has_fix = any(each.edit) or each.cause in DESIGNED
            trials = self._fixed(each, figures) if is_open else ()
            fixed = next((trial for trial in trials if passes(trial, each)), None)
            if fixed and all(fixed.edit != other.edit for other in kept):
                kept.append(fixed)
            elif not (is_open and has_fix) or each.cause in REFUSALS:
                kept.append(with_fix(each, Edit(), self._trace))
        figures.diagnoses = kept

    def _fixed(self, diagnosis: Diagnosis, figures: Figures) -> Iterator[Diagnosis]:
        """With its rule's own fix, and then with the design's."""
        from harness.analysis.diagnoses import DESIGNED, with_fix
        from harness.analysis.diagnoses.designed import adopted

        if any(diagnosis.edit):
            yield diagnosis
        if diagnosis.cause in DESIGNED and not self._trace.note.gpu and self._design:
            edit = adopted(self._design, diagnosis.func, figures, self._trace)
            if any(edit):
                yield with_fix(diagnosis, edit, self._trace)

    @cached_property
    def _design(self) -> list[Directive]:
        plan = self._workers.run(self._job).returned
        return plan.carried_to(self._trace.note.outline) if plan else []
