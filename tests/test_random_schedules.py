"""Random pipelines under random schedules, held to Halide itself and to the slow reference.

For a longer search: CASES=500 .venv/bin/pytest -n auto tests/test_random_schedules.py
"""

import os
import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import reference
from random_pipelines import CACHE_BYTES, draw_case

import harness
from harness.jobs.kinds import ListJob, TraceJob
from harness.spec.origin import Origin, VariantRef
from harness.spec.request import Request
from harness.trace.events import LOAD, RECOMPUTE, STORE, UPDATE
from harness.workers.pool import Workers

# Halide alone runs the pipeline, as the file is listed, with its profiler.
ORACLE = """
import os
if os.environ.get("ORACLE"):
    output, host = drawn(), hl.get_host_target()
    output.realize(drawn.size, host.with_feature(hl.TargetFeature.Profile))
"""


def legal_case(seed, workers, write, monkeypatch):
    """A case that Halide compiles and runs, and what Halide's profiler says of its memory."""
    with monkeypatch.context() as patch:
        patch.setenv("ORACLE", "1")
        patch.setenv("HL_NUM_THREADS", "1")
        for attempt in range(40):
            case = draw_case(f"{seed}/{attempt}")
            origin = Origin(write(case.source + ORACLE))
            outcome = workers.run(
                ListJob(VariantRef(origin, ""), Request(limits=harness.Limits(timeout=20)))
            )
            if not outcome.error:
                return case, origin, outcome.log
    raise outcome.error


def traced(workers, job, path):
    outcome = workers.run(job, lambda stream: path.write_bytes(stream.read()))
    assert outcome.error is None
    return outcome, harness.load(path)[0]


CASES = os.environ.get("CASES")
# A skipped stage behind an inlined Func, a masked Tuple, a select in a masked vector, hoisted
# storage of a skipped stage, storage that is too large for the stack that it asks for, and a
# statement that runs for one lane at a time.
RARE = [78, 100, 2050, 3038, 8751, 7742]
SEEDS = range(*map(int, CASES.split("-"))) if CASES else [*range(20), *RARE]


@pytest.mark.parametrize("seed", SEEDS)
def test_figures_and_values_are_true(seed, pipeline_file, tmp_path, monkeypatch):
    encoding, saved = ("binary", "text")[seed % 2], tmp_path / "trace"
    with Workers() as workers:
        case, origin, profile = legal_case(seed, workers, pipeline_file, monkeypatch)
        print(case.source, profile)
        job = TraceJob(VariantRef(origin, "default"), Request(encoding=encoding), keep_outputs=True)
        outcome, run = traced(workers, job, saved)
        unprobed = None
        if any(stage.inlined for stage in case.stages):
            plain = replace(job, probe_inlined=False, keep_outputs=False)
            _, unprobed = traced(workers, plain, tmp_path / "plain")
    assert run.figures.complete
    assert_stores_give_the_output(run, case, outcome.result)
    assert_stages_are_those_of_the_values(run, case)
    read = reference.read_text if encoding == "text" else reference.read_packets
    assert_figures_match_the_reference(run, case, read(saved.read_bytes()))
    assert_memory_matches_the_profiler(run, case, profile)
    if unprobed:
        assert_probes_change_no_count(run, case, unprobed)


def assert_stores_give_the_output(run, case, outputs):
    output = case.stages[-1]
    for element in range(output.elements):
        coordinates, values, _ = run.trace.stores(output.name, element)
        rebuilt = np.full(case.size, -1)
        for point, value in zip(map(tuple, coordinates.tolist()), values, strict=True):
            if all(0 <= at < extent for at, extent in zip(point, case.size, strict=True)):
                rebuilt[point] = value
        untraced = outputs[output.name + f".{element}" * (output.elements > 1)]
        np.testing.assert_array_equal(rebuilt.T, untraced)


def assert_stages_are_those_of_the_values(run, case):
    rows = np.concatenate([chunk.rows for chunk in run.trace.rows])
    for stage in case.stages:
        assert run.figures.funcs[stage.name].inlined == stage.inlined
        if stage.tells_stage and not stage.inlined:
            elements = (run.trace.stores(stage.name, at) for at in range(stage.elements))
            stores = rows[np.concatenate([each.positions for each in elements])]
            np.testing.assert_array_equal(stores["stage"], stores["value"] % 4)


def assert_figures_match_the_reference(run, case, events):
    figures, names = run.figures, {func.name: func.halide_name for func in run.trace.funcs}
    events = reference.unmasked(events, {each.name: each for each in case.stages})
    reading = reference.Reading(events, names[case.stages[-1].name], CACHE_BYTES)
    ordered = "async_" not in case.source
    for name, own in figures.funcs.items():
        expected = reading.figures(names[name], ordered)
        measured = vars(own) | {key: getattr(own.distance, key, None) for key in ("median", "p95")}
        assert {key: measured[key] for key in expected} == expected, name
    assert figures.parallel_tasks == reading.tasks
    assert figures.task_balance == (reading.shared / reading.room if reading.room else None)
    if not ordered:
        return
    # A blend reads back a place that a fold may have given to another point.
    blended = {each.name for each in case.stages if each.blends}
    folded = {names[name] for name in blended if figures.funcs[name].folded}
    assert {func for func, _ in reading.stale} <= folded | reading.lanes_unknown
    edges = {(names[e.producer], names[e.consumer]): e.loads for e in figures.dataflow if e.loads}
    assert edges.items() <= reading.edges.items()
    assert figures.serial_share == reading.serial / (figures.stores + figures.loads)


def assert_memory_matches_the_profiler(run, case, profile):
    """The profiler leaves padding out, counts stack allocations in branches that never run, and
    sees a memoized Func one realization at a time.
    """
    figures, lowered = run.figures, run.trace.code.lowered
    if figures.peak_bytes is None:  # Only a size that depends on loaded values may be unknown.
        assert re.search(r"let \S+ = .*\b(src|f[a-d]\S*)\[.*/16", lowered)
        assert re.search(r"f[a-d]\[hl.clamp", case.source)
        return
    sites = re.findall(r"allocate ([\w$]+)[^[]*\[(.*)", lowered)
    paddings = Counter()
    for name, size in sites:
        paddings[name] += 4 * sum(map(int, re.findall(r"^\w+ \* \(.* \+ (\d+)\)\]", size)))
    dynamic_stack, varies = "MemoryType.Stack" in case.source, "async_" in case.source
    if "memoize" not in case.source and not dynamic_stack and not varies:
        heap = int(re.search(r"peak heap usage: (\d+)", profile)[1])
        assert 0 <= figures.peak_heap_bytes - heap <= paddings.total()
    for func in (each for each in run.trace.funcs if each.storage):
        own, name = figures.funcs[func.name], func.halide_name
        line = re.search(rf"(?m)^[\W]*{re.escape(name)}:.*", profile)
        heap, stack = (
            re.search(rf"{key}: +(\d+)", line[0] if line else "") for key in ("peak", "stack")
        )
        heap, stack = (int(each[1]) if each else 0 for each in (heap, stack))
        if func.note.memoized:
            assert own.peak_heap_bytes >= max(heap, stack) or not own.stores
        elif func.note.memory_type == "Stack" and heap > 16 << 10:  # The runtime calls malloc.
            assert 0 <= own.peak_heap_bytes - heap <= paddings[name], name
        elif func.note.memory_type == "Stack":
            assert (own.peak_heap_bytes, own.peak_stack_bytes >= heap) == (0, True), name
        else:
            assert 0 <= own.peak_heap_bytes - heap <= paddings[name], name
            assert own.peak_stack_bytes - stack <= paddings[name], name
            if sum(each == name for each, _ in sites) == len(func.types) and own.stores:
                assert own.peak_stack_bytes >= stack, name


def assert_probes_change_no_count(run, case, unprobed):
    """Halide merges two loads of one place only if it happens to spell their addresses alike, with
    probes or without. So it is the distinct loads of each statement that must be the same.
    """
    keys = "stores points recomputed updates bounds vector_share peak_bytes storage".split()  # noqa: SIM905
    for name, own in run.figures.funcs.items():
        other = unprobed.figures.funcs[name]
        for key in keys if not own.inlined else ():
            assert getattr(own, key) == getattr(other, key), (name, key)
        assert own.inlined or own.loads == pytest.approx(other.loads, rel=0.25), name
    # In a tail, an index that a Func gives may be garbage, which differs from run to run.
    if not run.trace.interleaved and "hl.clamp(f" not in case.source:
        assert distinct_loads(run.trace) == distinct_loads(unprobed.trace)


def distinct_loads(trace):
    rows = np.concatenate([chunk.rows for chunk in trace.rows])
    statements = np.cumsum(np.isin(rows["kind"], [STORE, RECOMPUTE, UPDATE]))
    loads = np.column_stack([statements, rows["func"], rows["cell"]])[rows["kind"] == LOAD]
    return Counter(trace.funcs[func].name for func in np.unique(loads, axis=0)[:, 1])
