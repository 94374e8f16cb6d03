"""Traces an atomic scatter, such as a histogram's, which Halide 21 fails to compile with tracing.

A traced run has one thread, so the same loops without `atomic()` make the same stores in order.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import halide as hl

REMARK = (
    "Halide cannot trace this atomic update, so it was traced without atomic(), on one thread, "
    "where the stores and their order are the same."
)


def is_tracing_bug(error: hl.HalideError) -> bool:
    return "Repeated name: t" in str(error)


@contextmanager
def unguarded() -> Iterator[None]:
    """Schedules written in this block get plain updates where they ask for atomic ones."""
    real_atomic, real_vectorize = hl.Stage.atomic, hl.Stage.vectorize
    stages: set[str] = set()

    def atomic(stage: hl.Stage, *_: Any, **__: Any) -> Any:
        stages.add(stage.name())
        return stage.allow_race_conditions()

    def vectorize(stage: hl.Stage, *args: Any, **kwargs: Any) -> Any:
        # Lanes that share a cell would lose updates. Halide too does such lanes one by one.
        call = hl.Stage.unroll if stage.name() in stages else real_vectorize
        return call(stage, *args, **kwargs)

    hl.Stage.atomic, hl.Stage.vectorize = atomic, vectorize
    try:
        yield
    finally:
        hl.Stage.atomic, hl.Stage.vectorize = real_atomic, real_vectorize
