"""C++ programs that use the JIT, under `record`."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness.cpp import compiling
from harness.cpp.declaring import Recipe

pytestmark = pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")

SOURCE = Path(__file__).parent / "cpp" / "program.cpp"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    recipe = Recipe.of(SOURCE, ["-g1"])
    return compiling.program(recipe, tmp_path_factory.mktemp("built"))


def record(viz, *command, status=0):
    result = viz("record", "--json", "--format", "png", "--", *command, status=status)
    return json.loads(result.out)["runs"], result.err


def test_a_source_file_gets_every_figure(viz, tmp_path):
    runs, printed = record(viz, SOURCE, "schedules")
    figures = [(run["stores"], run["recomputed"], run["peak_bytes"]) for run in runs]
    assert figures == [(16, 39, 0), (41, 0, 100), (56, 15, 40)]
    assert [run["parallel_tasks"] for run in runs] == [0, 4, 0]
    assert [*runs[0]["funcs"]] == ["wave", "mean"] and "halide-viz:" not in printed
    assert runs[0]["diagnoses"][0]["suggestion"].startswith("wave.compute_root()")
    index = (tmp_path / "out/program/index.html").read_text()
    assert "1: mean, line 18" in index and "2: mean, line 21" in index


def test_every_way_to_run_is_seen_and_goes_ahead_untouched(viz, program):
    alone = subprocess.run([program, "calls"], capture_output=True, text=True, check=True).stdout
    runs, printed = record(viz, program, "calls")
    assert alone in printed and "LD_PRELOAD is not set" in alone
    pair, picked, repeated, before, stale = runs
    assert pair["funcs"]["pair"]["bounds"] == [[100, 103]]
    # The index comes from a flipped input, a scalar and the sign of a zero.
    assert picked["funcs"]["table"]["bounds"] == [[35, 35]]
    assert (repeated["identical_runs"], repeated["diagnoses"][0]["cause"]) == (3, "recompiled")
    assert not before["remarks"] and "earlier code" in stale["remarks"][0]
    assert "cannot trace unbound: The program's own call failed" in printed


def test_a_repeated_call_is_the_same_run_only_while_its_inputs_are(viz, program):
    runs, _ = record(viz, program, "repeats")
    found = [(run["funcs"]["table"]["bounds"], run["identical_runs"]) for run in runs]
    assert found == [([[11, 11]], 3), ([[12, 12]], 2), ([[22, 22]], 1)]


def test_a_pipeline_that_needs_the_programs_code_is_traced_in_place(viz, program):
    (run,), printed = record(viz, program, "extern")
    assert (run["stores"], run["peak_bytes"]) == (4, None)
    assert (
        "4 calls" in printed and "no copy of the pipeline can call the program's counted" in printed
    )


def test_a_program_out_of_reach_gets_halides_own_trace_and_the_reason(viz, program):
    runs, printed = record(viz, "env", program, "schedules")
    assert [(run["stores"], run["peak_bytes"]) for run in runs] == [(16, None), (56, None)]
    assert "env does not itself link a shared Halide" in printed


def test_a_temporary_folder_that_cannot_be_preloaded_from_is_named(
    viz, program, tmp_path, monkeypatch
):
    (tmp_path / "with space").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "with space"))
    runs, printed = record(viz, program, "schedules")
    assert [run["stores"] for run in runs] == [16, 56] and "another $TMPDIR" in printed


def test_a_program_with_no_lines_gets_its_figures(viz, program, tmp_path):
    subprocess.run(["strip", "-o", tmp_path / "bare", program], check=True)
    runs, printed = record(viz, tmp_path / "bare", "schedules")
    assert [run["peak_bytes"] for run in runs] == [0, 100, 40] and "Build it with -g" in printed
