"""Random pipelines under random schedules, held to Halide itself and to the slow reference.

For a longer search: CASES=500 .venv/bin/pytest -n auto tests/test_random_schedules.py
"""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
import reference
from conftest import PRELUDE
from random_pipelines import CACHE_BYTES, draw_case

import harness
from harness.spec.origin import Origin
from harness.spec.request import Request
from harness.workers.jobs import Job
from harness.workers.pool import Workers

PROFILE = """
output = drawn()
funcs = {each.name().partition("$")[0]: each for each in all_funcs(hl.Pipeline(output))}
chosen(*(funcs[name] for name in inspect.signature(chosen).parameters))
output.realize(drawn.size, hl.get_host_target().with_feature(hl.TargetFeature.Profile))
"""


def legal_case(seed):
    """A case that Halide compiles and runs, and what Halide's profiler says of its memory."""
    imports = "import inspect; from harness.workers.describing import all_funcs\n"
    for attempt in range(30):
        case = draw_case(f"{seed}/{attempt}")
        # In a process of its own, since some schedules crash Halide's compiler.
        command = [sys.executable, "-c", imports + PRELUDE + case.source + PROFILE]
        environment = os.environ | {"HL_NUM_THREADS": "1"}
        profiled = subprocess.run(command, capture_output=True, text=True, env=environment)
        if profiled.returncode == 0:
            return case, profiled.stdout
    raise AssertionError(profiled.stderr)


# Rare shapes: hoisted loads, tiles that overshoot, updates off the box, padding, and sizes
# that are constant only with tracing, or only without.
RARE = [93, 94, 108, 169, 286, 528, 594]


@pytest.mark.parametrize("seed", sorted({*range(int(os.environ.get("CASES", "20"))), *RARE}))
def test_figures_and_values_are_true(seed, pipeline_file, tmp_path):
    case, profile = legal_case(seed)
    print(case.source, profile)
    encoding = ("binary", "text")[seed % 2]
    job = Job(
        "trace", Origin(pipeline_file(case.source)), "chosen", Request(encoding=encoding), True
    )
    saved = tmp_path / "trace"
    with Workers() as workers:
        outcome = workers.run(job, lambda stream: saved.write_bytes(stream.read()))
    assert outcome.error is None
    (run,) = harness.load(saved)
    figures, output = run.figures, case.stages[-1]
    assert figures.complete

    for element in range(output.elements):
        coordinates, values, _ = run.trace.stores(output.name, element)
        rebuilt = np.full(case.size, -1)
        for point, value in zip(map(tuple, coordinates.tolist()), values, strict=True):
            if all(0 <= at < extent for at, extent in zip(point, case.size, strict=True)):
                rebuilt[point] = value
        untraced = outcome.outputs[output.name + f".{element}" * (output.elements > 1)]
        np.testing.assert_array_equal(rebuilt.T, untraced)

    read = reference.read_text if encoding == "text" else reference.read_packets
    events = reference.unmasked(read(saved.read_bytes()), {each.name: each for each in case.stages})
    reading = reference.Reading(events, run.trace.func(output.name).halide_name, CACHE_BYTES)
    assert reading.stale == []
    for stage in case.stages:
        assert figures.funcs[stage.name].inlined == stage.inlined
    for name, own in figures.funcs.items():
        if not own.inlined:
            expected = reading.figures(run.trace.func(name).halide_name)
            measured = vars(own) | {
                key: getattr(own.distance, key, None) for key in ("median", "p95")
            }
            assert {key: measured[key] for key in expected} == expected, name
    edges = {(edge.producer, edge.consumer): edge.loads for edge in figures.dataflow if edge.loads}
    loaded = {(p.partition("$")[0], c.partition("$")[0]): n for (p, c), n in reading.edges.items()}
    assert edges.items() <= loaded.items()
    assert figures.parallel_tasks == reading.tasks
    assert figures.serial_share == reading.serial / (figures.stores + figures.loads)
    assert figures.task_balance == (reading.shared / reading.room if reading.room else None)

    heap = re.search(r"peak heap usage: (\d+)", profile)
    # The profiler leaves out the padding that a strided vector load adds to an allocation.
    paddings = re.findall(r"allocate .*\* \(.* \* .* \+ (\d+)\)\]", run.trace.code.lowered)
    assert 0 <= figures.peak_heap_bytes - int(heap[1]) <= 4 * sum(map(int, paddings))
    for name, stack in re.findall(r"(f[a-d])\S*: .*stack: (\d+)", profile):
        assert figures.funcs[name].peak_stack_bytes == int(stack), name
