"""Random pipelines under random schedules, held to Halide itself and to the slow reference.

For a longer search: CASES=500 .venv/bin/pytest -n auto tests/test_random_schedules.py
"""

import math
import os
import re
from collections import Counter

import numpy as np
import pytest
import reference
from halide_alone import run_alone
from lowered_reference import DataDecides, Stepper
from random_pipelines import BYTES, CACHE_BYTES, draw_case

import harness
from harness.analysis.concluding import conclude
from harness.analysis.whole import whole_figures
from harness.jobs.kinds import CountJob, TraceJob
from harness.scene.clock import store_timing
from harness.scene.scene import Scene
from harness.spec.origin import Origin, VariantRef
from harness.spec.request import Request
from harness.trace.builder import TraceBuilder
from harness.trace.events import LOAD, RECOMPUTE, STORE, UPDATE
from harness.workers.pool import Workers


def legal_case(seed, folder):
    """A case that Halide alone compiles and runs, so that any failure after this is ours."""
    for attempt in range(40):
        case = draw_case(f"{seed}/{attempt}")
        if facts := run_alone(case, folder):
            return case, facts
    raise AssertionError(f"Halide refuses every case of seed {seed}.")


def traced(workers, job, path):
    outcome = workers.run(job, lambda stream: path.write_bytes(stream.read()))
    assert outcome.error is None
    return outcome, harness.load(path)[0]


CASES = os.environ.get("CASES")
# A skipped stage behind an inlined Func, a masked Tuple, a select in a masked vector, hoisted
# storage of a skipped stage, storage that is too large for the stack that it asks for, a
# statement that runs for one lane at a time, and a trace with more loads than the code, or fewer.
RARE = [78, 100, 2050, 3038, 8751, 7742, 35, 38]
SEEDS = range(*map(int, CASES.split("-"))) if CASES else [*range(20), *RARE]


@pytest.mark.parametrize("seed", SEEDS)
def test_figures_and_values_are_true(seed, pipeline_file, tmp_path):
    encoding, saved = ("binary", "text")[seed % 2], tmp_path / "trace"
    case, facts = legal_case(seed, tmp_path)
    print(case.source, facts.profile)
    origin = Origin(pipeline_file(case.source))
    with Workers() as workers:
        job = TraceJob(VariantRef(origin, "default"), Request(encoding=encoding), keep_outputs=True)
        outcome, run = traced(workers, job, saved)
        counted = workers.run(CountJob(job.variant, job.request)).result
    assert run.figures.complete
    np.testing.assert_array_equal([*outcome.result.values()], facts.outputs)
    assert_stores_give_the_output(run, case, facts.outputs)
    assert_stages_are_those_of_the_values(run, case)
    read = reference.read_text if encoding == "text" else reference.read_packets
    stepped = assert_counts_are_those_of_the_code(run, case, facts)
    assert_figures_match_the_reference(run, case, facts, read(saved.read_bytes()), stepped)
    assert_memory_matches_the_profiler(run, case, facts)
    assert_no_run_is_needed(run, counted)
    assert_one_thread_holds_no_more_than_the_peak(run)


def assert_one_thread_holds_no_more_than_the_peak(run):
    if run.figures.peak_bytes is not None and not run.trace.tasks:
        scene = Scene(run.trace, run.figures, [], store_timing(run.trace), reuse=False)
        assert scene.steps["bytes"].max() <= run.figures.peak_bytes


def assert_counts_are_those_of_the_code(run, case, facts):
    """So are the picture's cells. Returns False if data decides, so that only a run can tell."""
    given = {"flag": '"flag", True' in case.source}
    for buffer, layout in facts.layouts.items():
        for axis, numbers in enumerate(zip(layout, facts.extents[buffer], strict=True)):
            for part, number in zip(
                ("min", "stride", "extent"), (*numbers[0], numbers[1]), strict=True
            ):
                given |= {f"{buffer}{each}.{part}.{axis}": number for each in ("", ".0", ".1")}
    try:
        stepper = Stepper(facts.unchecked, given)
    except DataDecides:
        assert "memoize" in case.source or re.search(r"f[a-d]\[hl.clamp", case.source)
        return False
    assert_work_is_shared(run.figures, *stepper.sharing())
    rows = np.concatenate([chunk.rows for chunk in run.trace.rows])
    for func in (each for each in run.trace.funcs if not each.inlined):
        own, true = run.figures.funcs[func.name], stepper.counts[reference.plain(func.halide_name)]
        kinds, again = (rows[part][rows["func"] == func.index] for part in ("kind", "again"))
        loads = (1 + again[kinds == LOAD].astype(int)).sum()
        shown = np.isin(kinds, [STORE, RECOMPUTE, UPDATE]).sum(), loads
        assert (own.stores, own.loads) == (true["stores"], true["loads"]) == shown, func.name
        assert (own.statements or 0) == true["statements"], func.name
        assert not own.stores or own.vector_share == true["vector"] / own.stores, func.name
    return True


def assert_work_is_shared(figures, tasks, shared, room, serial):
    assert figures.parallel_tasks == tasks
    assert figures.task_balance == (shared / room if room else None)
    assert figures.serial_share == serial / (figures.stores + figures.loads)


def assert_no_run_is_needed(run, counted):
    """What a size that is too large to trace gets, held to a trace where that is possible."""
    if any("Halide enlarged" in each or "Halide changed" in each for each in run.figures.remarks):
        return
    whole = TraceBuilder.of_notes(counted.notes)
    figures = conclude(whole_figures(whole, counted.coverage), whole, None)
    keys = "stores loads calls points recomputed updates storage folded parallel_tasks".split()  # noqa: SIM905
    for name, own in figures.funcs.items():
        known = {key: getattr(own, key) for key in keys if getattr(own, key) is not None}
        assert known == {key: getattr(run.figures.funcs[name], key) for key in known}, name


def assert_stores_give_the_output(run, case, outputs):
    output = case.stages[-1]
    for element in range(output.elements):
        coordinates, values, _ = run.trace.stores(output.name, element)
        rebuilt = np.full(case.size, -1.0)
        for point, value in zip(map(tuple, coordinates.tolist()), values, strict=True):
            if all(0 <= at < extent for at, extent in zip(point, case.size, strict=True)):
                rebuilt[point] = value
        np.testing.assert_array_equal(rebuilt.T, outputs[element])


def assert_stages_are_those_of_the_values(run, case):
    rows = np.concatenate([chunk.rows for chunk in run.trace.rows])
    for stage in case.stages:
        assert run.figures.funcs[stage.name].inlined == stage.inlined
        if stage.tells_stage and not stage.inlined:
            elements = (run.trace.stores(stage.name, at) for at in range(stage.elements))
            stores = rows[np.concatenate([each.positions for each in elements])]
            values = stores["value"] if stage.type == "i32" else 4 * stores["value"].view("f8")
            np.testing.assert_array_equal(stores["stage"], values % 4)


def known_without_the_trace(case, facts):
    """Each Func that the case has, as its author and Halide's own lowered code describe it."""
    axes = [*range(len(case.size))]
    funcs = {
        "src": reference.Func(4, is_input=True),
        "repeat_edge": reference.Func(4, inlined=True),
        **{twin: reference.Func(4, order=axes) for twin in ("fx", "fy")},
    }
    for stage in case.stages:
        size, order = BYTES[stage.type], stage.storage_order or axes
        funcs[stage.name] = reference.Func(
            size, stage.inlined, memoized=stage.memoized, order=order, ring=stage.ring
        )
        funcs[f"{stage.name}_intm"] = reference.Func(size, order=[*axes, len(axes)])
        for consumer in case.stages:
            funcs[f"{stage.name}_in_{consumer.name}"] = reference.Func(size, order=axes)
    for name, func in funcs.items():
        func.layout = facts.layouts.get(name)
        # A vector's lanes come before the Func's own dimensions, and a ring's copies after.
        sites = [each[: len(each) - (func.ring > 1)] for each, _ in facts.allocations(name)]
        # Where extents vary within a bound, Halide allocates that bound as a single number.
        if not sites or min(map(len, sites)) < len(func.order):
            sites = [[0] * len(func.order)]
        own = [site[-len(func.order) :] for site in sites]
        func.extents = [max(each) if all(each) else 0 for each in zip(*own, strict=True)]
        func.lanes = max(math.prod(site[: -len(func.order)]) for site in sites) or 1
    return funcs


def assert_figures_match_the_reference(run, case, facts, events, stepped):
    figures = run.figures
    names = {func.name: reference.plain(func.halide_name) for func in run.trace.funcs}
    funcs = known_without_the_trace(case, facts)
    events = reference.unmasked(events, {each.name: each for each in case.stages})
    reading = reference.Reading(events, funcs, case.stages[-1].name, CACHE_BYTES)
    # The events that tracing adds are in the file, so with any of those, only the points compare.
    as_traced = all(
        (
            reading.evaluated[names[f.name]].total(),
            reading.counts[names[f.name]]["loads"],
            reading.counts[names[f.name]]["stores"],
        )
        == (f.calls or 0, f.loads or 0, f.stores or 0)
        for f in run.trace.funcs
    )
    ordered = as_traced and "async_" not in case.source
    for name, own in figures.funcs.items():
        expected = reading.figures(names[name], ordered)
        expected = expected if as_traced else {key: expected[key] for key in ("points", "bounds")}
        measured = vars(own) | {key: getattr(own.distance, key, None) for key in ("median", "p95")}
        assert {key: measured[key] for key in expected} == expected, name
    # Tracing can keep a parallel loop that Halide otherwise sees to be short, so the code decides.
    assert stepped or figures.parallel_tasks == reading.tasks
    edges = {(names[each.producer], names[each.consumer]): each.loads for each in figures.dataflow}
    assert_edges_are_those_of_the_definitions(edges, case)
    if not ordered:
        return
    # A blend reads back a place that a fold may have given to another point.
    blended = {each.name for each in case.stages if each.blends}
    folded = {names[name] for name in blended if figures.funcs[name].folded}
    assert {func for func, _ in reading.stale} <= folded | reading.lanes_unknown
    for edge, loads in edges.items():
        stored = not any(funcs[name].inlined for name in edge)
        assert loads == (reading.edges[edge] if stored else None), edge
    if not stepped:
        assert_work_is_shared(figures, reading.tasks, reading.shared, reading.room, reading.serial)


def assert_edges_are_those_of_the_definitions(edges, case):
    """A wrapper or a partial sum counts as a part of the Func that it serves."""

    def served(name):
        return "src" if name == "repeat_edge" else name.removesuffix("_intm").split("_in_")[-1]

    expected = {(read.name, stage.name) for stage in case.stages for read in stage.reads}
    expected |= {("src", stage.name) for stage in case.stages if stage.reads_input}
    if "fx" in case.definition:
        expected |= {("src", "fx"), ("fx", "fa"), ("fy", "fa")}
    between = {(served(producer), served(consumer)) for producer, consumer in edges}
    assert {edge for edge in between if edge[0] != edge[1]} == expected


def assert_memory_matches_the_profiler(run, case, facts):
    """The profiler leaves padding out, counts stack allocations in branches that never run, and
    sees a memoized Func one realization at a time.
    """
    figures, lowered, profile = run.figures, facts.lowered, facts.profile
    if figures.peak_bytes is None:  # Only a size that depends on loaded values may be unknown.
        assert re.search(r"let \S+ = .*\b(src|f[a-d]\S*)\[.*/16", lowered)
        assert re.search(r"f[a-d]\[hl.clamp", case.source)
        return
    paddings = Counter()
    for name, func in known_without_the_trace(case, facts).items():
        paddings[name] = func.bytes * sum(padding for _, padding in facts.allocations(name))
    dynamic_stack, varies = "MemoryType.Stack" in case.source, "async_" in case.source
    if "memoize" not in case.source and not dynamic_stack and not varies:
        heap = int(re.search(r"peak heap usage: (\d+)", profile)[1])
        assert 0 <= figures.peak_heap_bytes - heap <= paddings.total()
    for func in (each for each in run.trace.funcs if each.storage):
        own, name = figures.funcs[func.name], reference.plain(func.halide_name)
        line = re.search(rf"(?m)^[\W]*{name}(\$\d+)?:.*", profile)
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
            if len([*facts.allocations(name)]) == len(func.types) and own.stores:
                assert own.peak_stack_bytes >= stack, name
