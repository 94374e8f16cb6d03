"""Runs inside a recorded script, and has its GPU schedules run on the CPU, so it needs no GPU."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import NamedTuple

import halide as hl

try:
    from harness.compiler import targets
    from harness.subject.subject import Subject

    _CAN_REWRITE = True
except ImportError:  # The script's Python lacks our libraries, so the script needs its GPU.
    _CAN_REWRITE = False


class StandIn(NamedTuple):
    pipeline: hl.Pipeline
    target: hl.Target
    written_for: hl.Target


class StandIns:
    def __init__(self) -> None:
        # By id, each with its Func or Pipeline so that the id stays taken.
        self._latest: dict[int, tuple[object, tuple[bytes, str], StandIn]] = {}

    def of(self, written: hl.Func | hl.Pipeline, arguments: Iterable[object]) -> StandIn | None:
        """What to run in place of a GPU schedule, in a call with these arguments. Raises Halide's
        own error if the real target refuses the schedule.
        """
        _, known, stand_in = self._latest.get(id(written), (None, None, None))
        if not _CAN_REWRITE:
            return None
        named = (t for t in arguments if isinstance(t, hl.Target) and t.bits)
        # With no target, Halide keeps to the one that it last compiled for.
        last = (
            stand_in.written_for
            if stand_in
            else _chosen(os.environ.get("HL_JIT_TARGET")).written_for
        )
        target = next(named, last)
        if not target.has_gpu_feature():
            self._latest.pop(id(written), None)
            return None
        pipeline = hl.Pipeline(written) if isinstance(written, hl.Func) else written
        identity = bytes(hl.serialize_pipeline(pipeline)), target.to_string()
        if identity == known:
            return stand_in
        subject = Subject.of(pipeline)
        if not subject.for_gpu:
            return None
        subject.lower(subject.written, target)
        stand_in = StandIn(subject.untraced, _chosen(target.to_string()).compiled_for, target)
        self._latest[id(written)] = written, identity, stand_in
        return stand_in


def _chosen(named: str | None) -> targets.Targets:
    return targets.choose(named, hl.get_host_target())
