"""Holds `instructions` to what valgrind counts, through the benchmark that does so."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CALLING = """
@harness.pipeline(size=(8, 8), time_size=(200, 120))
def mine(width, height):
    src = harness.image("src", hl.Float(32), (width, height))
    waves, out = hl.Func("waves"), hl.Func("out")
    waves[x, y] = hl.f32(hl.exp(hl.f64(hl.BoundaryConditions.repeat_edge(src)[x, y])))
    out[x, y] = waves[x - 1, y] + waves[x + 1, y + 1]
    return out

@mine.schedule
def strips(waves, out):
    out.split(y, y, yi, 7, hl.TailStrategy.GuardWithIf).parallel(y).vectorize(x, 8)
    waves.compute_at(out, yi).store_at(out, y).vectorize(x, 8)
"""
TINY_TASKS = """
@harness.pipeline(size=(8, 8), time_size=(200, 120))
def mine():
    out = hl.Func("out")
    out[x, y] = x + y
    return out.parallel(x)
"""


@pytest.mark.parametrize("source", [CALLING, TINY_TASKS], ids=["calling", "tiny tasks"])
@pytest.mark.skipif(not (shutil.which("valgrind") and shutil.which("c++")), reason="no valgrind")
def test_instructions_are_within_15_percent_of_callgrinds(pipeline_file, source):
    script = Path(__file__).parents[1] / "benchmarks" / "instructions.py"
    command = [sys.executable, script, pipeline_file(source), "--target", "x86-64-linux-sse41"]
    row = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[
        -1
    ]
    ours, theirs = (int(cell.replace(",", "")) for cell in row.split("|")[2:4])
    assert theirs > 200 * 120 * 30 and ours == pytest.approx(theirs, rel=0.15)
