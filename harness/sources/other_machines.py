"""Makes a schedule that was written for another machine run on this one."""

from __future__ import annotations

from dataclasses import replace

import halide as hl

from harness.compiler import targets
from harness.compiler.lowered import Lowered
from harness.sources.building import Built
from harness.subject.rewrites.devices import gpu_loops, without_hexagon
from harness.subject.subject import Subject


def on_the_host(built: Built, foreign: bool) -> Built:
    if built.target.has_gpu_feature() and not built.subject.for_gpu:
        built.remarks.append("The target has a GPU, and the schedule does not use it.")
    if foreign:
        subject = Subject.of(built.subject.load(without_hexagon(built.subject.pipeline)))
        built = replace(built, subject=subject)
        built.remarks.append(
            f"The schedule is written for {built.target.to_string()}. It ran on another kind of "
            "machine, so it has no time."
        )
    return built


def gpu_target(built: Built) -> hl.Target:
    apis = (loop.device_api for loop in gpu_loops(built.subject.pipeline))
    return targets.with_gpu(built.target, apis)


def lowered_for_gpu(built: Built) -> Lowered | None:
    """A GPU schedule's real code. This is where Halide refuses one that its target cannot run."""
    subject = built.subject
    return subject.lower(subject.written, gpu_target(built)) if subject.for_gpu else None
