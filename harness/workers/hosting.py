"""Makes a schedule that was written for another machine run on this one."""

from __future__ import annotations

from harness.errors import PipelineFailed
from harness.subject.rewrites.hexagon import without_hexagon
from harness.subject.subject import Subject
from harness.workers.building import Built

_GPU_MESSAGE = (
    "Halide cannot trace a GPU schedule. To see its order of work, write the same tiling for the "
    "CPU: tile() for gpu_tile(), parallel() over the blocks and vectorize() over the threads."
)


def bring_to_the_host(built: Built, foreign: bool) -> None:
    refuse_gpu_schedule(built.subject)
    if built.target.has_gpu_feature():
        built.remarks.append("The target has a GPU, and the schedule does not use it.")
    if foreign:
        built.subject = Subject.of(built.subject.load(without_hexagon(built.subject.pipeline)))
        built.remarks.append(
            f"The schedule is written for {built.target.to_string()}. It ran on another kind of "
            "machine, so it has no time."
        )


def refuse_gpu_schedule(subject: Subject) -> None:
    if any(func.has_loop("gpu") for func in subject.funcs):
        raise PipelineFailed(_GPU_MESSAGE)
