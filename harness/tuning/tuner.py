"""`harness.tune`: a search, a check of its result, and the steps that lead there."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from harness import wording
from harness.errors import BadInput
from harness.limits import Limits
from harness.runs.requests import ScheduleLike, build_request
from harness.runs.tracing import OnProgress
from harness.runs.variants import PipelineLike, find_variants, require_one_pipeline
from harness.spec.request import Request
from harness.tuning.result import Tuning, schedule_text
from harness.tuning.search import Search
from harness.tuning.steps import measure_steps
from harness.tuning.trials import Trials
from harness.workers.pool import Workers


def tune(
    pipeline: PipelineLike,
    schedule: ScheduleLike | None = None,
    *,
    fresh: bool = False,
    budget: float = 60,
    time_size: Sequence[int] | None = None,
    params: Mapping[str, Any] | None = None,
    inputs: Mapping[str, Any] | None = None,
    input_sizes: Mapping[str, Sequence[int]] | None = None,
    target: str | None = None,
    tolerance: float | None = None,
    limits: Limits | None = None,
    on_progress: OnProgress = lambda *_: None,
) -> Tuning:
    """Search for `budget` seconds for a faster schedule than this one, by default the first.
    `fresh` discards that schedule first. The result's `save` writes the files.
    """
    request = build_request(
        [schedule] if schedule else [],
        None,
        params,
        inputs,
        limits,
        input_sizes=input_sizes,
        target=target,
        time_size=time_size,
        tolerance=tolerance,
    )
    return tune_schedule(pipeline, request, fresh, budget, on_progress)


def tune_schedule(
    pipeline: PipelineLike, request: Request, fresh: bool, budget: float, on_progress: OnProgress
) -> Tuning:
    if not 0 < budget < 1e7:
        raise BadInput(f"The budget must be a positive number of seconds, and {budget} is not.")
    with Workers() as workers:
        variants = find_variants(workers, pipeline, request)
        require_one_pipeline(variants)
        if len(request.schedules) > 1:
            raise BadInput("tune starts from one schedule. Name only that one with -s.")
        on_progress("Reading the algorithm", 0, 0)
        trials = Trials(workers, variants[0], request, fresh)
        search, stopped = Search(trials, budget, on_progress), False
        try:
            search.run()
        except KeyboardInterrupt:
            stopped = True
        size = trials.setup.size or ()
        tuning = Tuning(variants[0], request, size, None, search.tried, [], stopped=stopped)
        on_progress("Checking the result, and timing its steps", 0, 0)
        for leader in reversed([trials.start, *search.leaders]):
            is_start = leader is trials.start
            if is_start or trials.smallest_size(leader) is not None:
                tuning.start_seconds, tuning.floor_seconds, tuning.steps = measure_steps(
                    trials, leader
                )
                last = tuning.steps[-1].candidate if tuning.steps else None
                if not last or (smallest := trials.smallest_size(last)) is not None:
                    break
        if last:
            time = wording.duration(tuning.seconds)
            summary = (
                f"Found by halide-viz tune: {time} at {wording.shape(size)}. "
                f"It needs {wording.shape(smallest or ())} or more."
            )
            survey, tuning.smallest_size = trials.survey, smallest
            tuning.remarks += trials.remarks_on(last)
            tuning.language = survey.names.language
            tuning.schedule = schedule_text(last.schedule, survey, summary)
    return tuning
