"""Runs the candidates of one pipeline, and holds their outputs to those of its start."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace

from harness.comparison.referee import Referee
from harness.errors import BadInput
from harness.jobs.kinds import SizesJob, SurveyJob, TimeJob, YardstickJob
from harness.schedule import moves
from harness.schedule.anatomy import MOST_CHANNELS, Anatomy
from harness.schedule.design import MOVES, Design
from harness.schedule.directives import Plan
from harness.spec.origin import VariantRef
from harness.spec.request import Request, Setup
from harness.tuning.candidates import Candidate
from harness.tuning.race import Entrant, enter
from harness.workers.pool import Workers

Size = tuple[int, ...]

_MOST_READS, _MOST_WORK = 3000, 4e10
"""Halide takes minutes to compile a statement with more reads, and more work takes too long."""
_log = logging.getLogger(__name__)


class Trials:
    def __init__(self, workers: Workers, start: VariantRef, request: Request, fresh: bool) -> None:
        self.workers, self.request = workers, request
        self._blank = replace(start, plan=Plan())
        # The start's `bound` may decide the size, so the bare algorithm cannot choose its own.
        self.setup = Setup("real", workers.run(SizesJob(start, request, Setup("real"))).result.size)
        jobs = [SurveyJob(each, request, self.setup) for each in (start, self._blank)]
        own, self.survey = (each.result for each in workers.each(workers.run, jobs))
        assert self.survey.anatomy is not None
        self.anatomy: Anatomy = self.survey.anatomy
        if not fresh and own.layouts != self.survey.layouts:
            raise BadInput(
                f"The schedule {start.name} sets the strides of a Buffer, and a tuned one would "
                "not. Move those calls into the pipeline's function."
            )
        # An rfactor of its own has changed the start's definitions, so its directives fit no other.
        is_plain = fresh or len(own.plan.outline) == len(self.survey.plan.outline)
        schedule = own.plan.carried_to(self.survey.plan.outline) if is_plain and not fresh else ()
        self.start = Candidate(tuple(schedule))
        self.start_variant: VariantRef | None = self._blank if fresh else start
        """None if it is too slow to compile or to run."""
        if is_plain and self._is_hopeless():
            self.start_variant = None
        self._referee = Referee(workers, request, Setup())
        self._smallest: dict[VariantRef, Size | None] = {}

    def variant(self, candidate: Candidate) -> VariantRef:
        if candidate is self.start and self.start_variant:
            return self.start_variant
        return replace(self._blank, plan=Plan(candidate.schedule, self.survey.plan.outline))

    @property
    def reference(self) -> VariantRef:
        """The start, or the plainest schedule that can run."""
        plain = Design(self.anatomy, allowed=MOVES[:1])
        return self.start_variant or self.variant(Candidate(tuple(plain.schedule)))

    @property
    def yardsticks(self) -> YardstickJob:
        parts = self.anatomy.parts.values()
        read, written = (
            sum(part.points * part.point_bytes for part in parts if part.role == role)
            for role in ("input", "output")
        )
        return YardstickJob(self._blank, self.request, Setup(), read, written)

    def _is_hopeless(self) -> bool:
        anatomy = replace(self.anatomy, parts=dict(self.anatomy.parts))
        stored = {each.func for each in self.start.schedule if each.verb.startswith("compute_")}
        for name, part in self.anatomy.parts.items():
            if part.role == "func" and name not in stored:
                moves.inline(anatomy, name)
            stages = [(each, stage) for each in anatomy.parts.values() for stage in each.stages]
            if any(len(stage.reads) > _MOST_READS for _, stage in stages):
                return True
        parts = self.anatomy.parts.values()
        least = sum(part.values(stage) * stage.work for part in parts for stage in part.stages)
        return sum(p.values(stage) * stage.work for p, stage in stages) > max(
            _MOST_WORK, 10 * least
        )

    def enter(self, candidates: Sequence[Candidate], deadline: float) -> list[Entrant]:
        jobs = [TimeJob(self.variant(each), self.request, self.setup) for each in candidates]
        return enter(self.workers, jobs, deadline)

    def enter_start(self, deadline: float) -> Entrant | None:
        """Raises the start's error if it fails for any reason but its slowness."""
        if not self.start_variant:
            return None
        (start,) = self.enter([self.start], deadline)
        if start.running:
            return start
        with start.leave:
            if (outcome := start.job.outcome()).error and not start.late:
                raise outcome.error
        self.start_variant = None
        return None

    def smallest_size(self, candidate: Candidate) -> Size | None:
        """The size from which it runs as the reference does. None if it gives another output."""
        variant = self.variant(candidate)
        if variant not in self._smallest:
            self._smallest[variant] = self._check(variant)
        return self._smallest[variant]

    def remarks_on(self, candidate: Candidate) -> list[str]:
        """What its check found, such as other rounding."""
        variant = self.variant(candidate)
        return [remark for remark, true_of in self._referee.remarks.items() if variant in true_of]

    def _check(self, variant: VariantRef) -> Size | None:
        referee, reference, real = self._referee, self.reference, self.setup.size or ()
        sizes = self.workers.run(SizesJob(variant, self.request, self.setup)).returned
        least = sizes.least if sizes else real
        tries = [
            tuple(n if n <= MOST_CHANNELS else n // 2 * times for n in least) for times in (1, 2, 8)
        ]
        for size in dict.fromkeys([*(tuple(map(min, each, real)) for each in tries), real]):
            trouble = referee.fault_of(variant, reference, size)
            _log.debug("At %s: %s", size, trouble)
            if trouble != "too small":
                return None if trouble else size
        return None
