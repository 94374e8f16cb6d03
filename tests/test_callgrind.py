"""Holds `instructions` to what valgrind and QEMU count, through the benchmark that does so."""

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
ATOMIC = """
@harness.pipeline(size=(8, 8), time_size=(64, 64))
def mine():
    src, r, bins = hl.ImageParam(hl.UInt(8), 2), hl.RDom([(0, 64), (0, 64)]), hl.Func("bins")
    bins[x, y] = 0
    bins[hl.i32(src[r.x, r.y]) % 64, 0] += 1
    bins.update().atomic()
    return bins.vectorize(x, 4)
"""


def counts(path, target):
    """Ours, and those of a run."""
    script = Path(__file__).parents[1] / "benchmarks" / "instructions.py"
    command = [sys.executable, script, path, "--target", target]
    table = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return [int(cell.replace(",", "")) for cell in table.splitlines()[-1].split("|")[2:4]]


@pytest.mark.parametrize("source", [CALLING, TINY_TASKS], ids=["calling", "tiny tasks"])
@pytest.mark.skipif(not (shutil.which("valgrind") and shutil.which("c++")), reason="no valgrind")
def test_instructions_are_within_15_percent_of_callgrinds(pipeline_file, source):
    ours, theirs = counts(pipeline_file(source), "x86-64-linux-sse41")
    assert theirs > 200 * 120 * 30 and ours == pytest.approx(theirs, rel=0.15)


@pytest.mark.skipif(
    not (shutil.which("qemu-aarch64") and shutil.which("aarch64-linux-gnu-g++")), reason="no QEMU"
)
def test_arm_code_that_calls_no_library_executes_what_is_counted(pipeline_file):
    ours, theirs = counts(pipeline_file(ATOMIC), "arm-64-linux")
    assert theirs > 64 * 64 * 8 and ours == pytest.approx(theirs, rel=0.02)
