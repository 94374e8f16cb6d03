"""Runs the workers that advice needs: for the tuner's first schedule, and for trying a fix."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from harness.errors import HarnessError
from harness.jobs.kinds import DesignJob
from harness.schedule.directives import Directive, Plan
from harness.schedule.editing import Edit
from harness.spec.origin import VariantRef
from harness.spec.request import Request, Setup
from harness.workers.pool import Workers

if TYPE_CHECKING:
    from harness.analysis.figures import Figures
    from harness.trace.model import Trace

MOST_SHOWN = 3


class Adviser:
    """For one run. Its methods change the diagnoses in that run's figures."""

    def __init__(
        self, workers: Workers, variant: VariantRef, request: Request, setup: Setup, trace: Trace
    ) -> None:
        @cache
        def designs() -> list[list[Directive]]:
            plans = workers.run(DesignJob(variant, request, setup)).returned or []
            return [plan.carried_to(trace.note.outline) for plan in plans]

        self._variant, self._trace, self._designs = variant, trace, designs

    def complete(self, figures: Figures) -> None:
        from harness.analysis.diagnoses.fixes import complete

        complete(figures, self._trace, self._designs)

    def verify(
        self, figures: Figures, measure: Callable[[VariantRef], Figures | HarnessError], wanted: int
    ) -> None:
        from harness.analysis.diagnoses.fixes import verify

        def on_a_copy(edit: Edit) -> Figures | None:
            note = self._trace.note
            plan = Plan(tuple(edit.applied_to(note.directives)), tuple(note.outline), amends=True)
            result = measure(replace(self._variant, plan=plan))
            return None if isinstance(result, HarnessError) else result

        verify(figures, self._trace, self._designs, on_a_copy, wanted)
