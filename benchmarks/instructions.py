"""Holds `instructions` against what an ahead-of-time build executes.

    python benchmarks/instructions.py blur matmul path/to/generator.cpp --size 256x256

Each schedule is compiled to an object file, linked with Halide's runtime, and run once on one
thread, on the same inputs as under `compare`. It exits with 1 if a figure is more than 15% off.

It needs Linux, valgrind and a C++ compiler. For `--target arm-64-linux` on another machine, it
needs qemu-aarch64 and aarch64-linux-gnu-g++.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import halide as hl
import numpy as np

from harness.jobs.kinds import CountJob, MachineCodeJob
from harness.jobs.workbench import Workbench
from harness.limits import Limits
from harness.runs.variants import find_variants
from harness.sources.buffers import bind_buffers
from harness.sources.layouts import layouts_of, values_of
from harness.spec.request import Request, Setup
from harness.workers.pool import Workers

TOLERANCE = 0.15
ARM = hl.Target("arm-64-linux")
DRIVER = """
#include <HalideRuntime.h>
#include <cstdio>
#include <cstdlib>
extern "C" int measured_argv(void **);
static void *contents(const char *path, size_t bytes) {
    void *memory = aligned_alloc(4096, (bytes / 4096 + 2) * 4096);
    return fread(memory, 1, bytes, fopen(path, "rb")) == bytes ? memory : nullptr;
}
static void *buffer(void *host, int code, int bits, int dimensions, halide_dimension_t *shape) {
    halide_type_t type((halide_type_code_t)code, bits);
    return new halide_buffer_t{0, nullptr, (uint8_t *)host, 0, type, dimensions, shape};
}
int main(int count, char **) {
    void *arguments[] = {%s};
    // The first call starts the pool. Any argument leaves out the second.
    return measured_argv(arguments) || (count == 1 && measured_argv(arguments));
}
"""
# Valgrind counts each byte of a `rep movsb` as an instruction, so keep glibc to its vector loops.
NO_REP = ":".join(f"glibc.cpu.x86_rep_{each}_threshold={2**40}" for each in ("movsb", "stosb"))


def executed(job: MachineCodeJob, runtime: Path, emulated: bool) -> int:
    """Run it in a process of its own, as it builds the user's pipeline."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.dup2(os.open(folder / "log", os.O_CREAT | os.O_WRONLY), 2)  # As in a worker.
        compiler = ["aarch64-linux-gnu-g++", "-static"] if emulated else ["c++"]
        build_program(job, folder, runtime, compiler)
        os.environ["HL_NUM_THREADS"] = "1"
        return qemu(folder) - qemu(folder, "once") if emulated else callgrind(folder)


def callgrind(folder: Path) -> int:
    options = ["--tool=callgrind", "--callgrind-out-file=counts"]
    options += ["--toggle-collect=measured", "--zero-before=measured"]
    environment = os.environ | {"GLIBC_TUNABLES": NO_REP}
    subprocess.run(["valgrind", *options, "./program"], cwd=folder, env=environment, check=True)
    return int(re.findall(r"(?m)^totals: (\d+)", (folder / "counts").read_text())[0])


def qemu(folder: Path, *arguments: str) -> int:
    """All of a program's instructions. QEMU logs a line for each."""
    options = ["-cpu", "neoverse-n1", "-singlestep", "-d", "exec,nochain"]
    command = ["qemu-aarch64", *options, "./program", *arguments]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE) as program:
        assert program.stderr
        blocks = iter(partial(program.stderr.read, 1 << 20), b"")
        lines: int = sum(block.count(b"\n") for block in blocks)
    if program.returncode:
        raise subprocess.CalledProcessError(program.returncode, command)
    return lines


def build_program(job: MachineCodeJob, folder: Path, runtime: Path, compiler: list[str]) -> None:
    bench = Workbench(job, folder, 1, lambda _: None)
    bench.prepare()
    built = bench.build()
    subject, pipeline = built.subject, built.subject.written
    outputs = bind_buffers(built, pipeline, bench.targets.compiled_for)
    values = values_of(subject, layouts_of(subject, outputs))
    arguments = pipeline.infer_arguments()
    embedded = {each.name: each for each in subject.pipeline.buffers}
    spelled = []
    for at, argument in enumerate(arguments):
        path, kind = folder / f"argument{at}", argument.type
        if argument.name in embedded:
            shape = [(each.min, each.extent, each.stride) for each in embedded[argument.name].dims]
            spelled.append(spell_buffer(path, kind, shape, bytes(embedded[argument.name].data)))
        elif argument.kind == hl.ArgumentKind.InputScalar:
            letter = "f" if kind.is_float() else "i" if kind.is_int() else "u"
            np.array(values[argument.name](), f"{letter}{kind.bytes()}").tofile(path)
            spelled.append(f'contents("{path}", {kind.bytes()})')
        else:
            spelled.append(copy_buffer(path, subject.inputs[argument.name].buffer()))
    spelled += [copy_buffer(folder / f"output{at}", each) for at, (_, each) in enumerate(outputs)]
    (folder / "driver.cpp").write_text(DRIVER % ", ".join(spelled))
    target = built.target.with_feature(hl.TargetFeature.NoRuntime)
    pipeline.compile_to_object(str(folder / "measured.o"), arguments, "measured", target)
    include = f"-I{hl.install_dir()}/include"
    link = [*compiler, include, "driver.cpp", "measured.o", runtime, "-Wl,-z,now", "-o", "program"]
    subprocess.run([*map(str, link), "-lpthread", "-ldl"], cwd=folder, check=True)


def copy_buffer(path: Path, buffer: hl.Buffer) -> str:
    array = np.asarray(buffer)
    shape = [(d.min(), d.extent(), d.stride()) for d in map(buffer.dim, range(array.ndim))]
    span = 1 + sum((extent - 1) * stride for _, extent, stride in shape)
    memory = np.lib.stride_tricks.as_strided(array, [span], [array.itemsize])
    return spell_buffer(path, buffer.type(), shape, memory.tobytes())


def spell_buffer(path: Path, kind: hl.Type, shape: list[tuple[int, int, int]], data: bytes) -> str:
    path.write_bytes(data)
    dimensions = ", ".join(f"{{{low}, {extent}, {stride}}}" for low, extent, stride in shape)
    return (
        f'buffer(contents("{path}", {len(data)}), {int(kind.code())}, {kind.bits()}, {len(shape)}, '
        f"new halide_dimension_t[{len(shape)}]{{{dimensions}}})"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pipelines", nargs="+", metavar="PIPELINE")
    parser.add_argument("-s", "--schedule", action="append", default=[])
    parser.add_argument("--size", help="such as 256x256 (default: the real size)")
    parser.add_argument("--param", action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("--target", default="host")
    options = parser.parse_args()
    request = Request(
        schedules=tuple(options.schedule),
        time_size=options.size and tuple(map(int, options.size.split("x"))),
        params=dict(each.split("=", 1) for each in options.param),
        target=options.target,
        limits=Limits(timeout=600),
    )
    emulated = hl.Target(options.target).arch == ARM.arch != hl.get_host_target().arch
    worst, spawning = 0.0, multiprocessing.get_context("spawn")
    print("| schedule | halide-viz | executed | off by |\n| --- | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as folder, Workers() as workers:
        runtime = Path(folder, "runtime.o")
        hl.compile_standalone_runtime(str(runtime), ARM if emulated else hl.get_host_target())
        for pipeline in options.pipelines:
            for variant in find_variants(workers, pipeline, request):
                counted = workers.run(CountJob(variant, request, Setup("real"))).result
                job = MachineCodeJob(variant, request, Setup("real"), counted.enlarged)
                outcome = workers.run(job)
                if outcome.error:
                    sys.exit(f"{variant.title}: {outcome.error}")
                if not (ours := outcome.result and outcome.result.instructions):
                    print(f"| {variant.title} | unknown | | |", flush=True)
                    continue
                with ProcessPoolExecutor(1, spawning) as process:
                    theirs = process.submit(executed, job, runtime, emulated).result()
                error = ours / theirs - 1
                worst = max(worst, abs(error))
                print(f"| {variant.title} | {ours:,} | {theirs:,} | {error:+.1%} |", flush=True)
    return int(worst > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
