"""Reads the machine code of a built pipeline, for the target that its schedule is written for."""

from __future__ import annotations

from dataclasses import replace

from harness.compiler.machine_code import machine_code
from harness.jobs.kinds import MachineCodeJob
from harness.jobs.workbench import Workbench
from harness.schedule.machine_code import MachineCode
from harness.sources.buffers import bind_buffers, layouts_of, values_of


def read_machine_code(_: MachineCodeJob, bench: Workbench) -> MachineCode | None:
    built, host = bench.build(), bench.targets.compiled_for
    subject = built.subject
    if subject.for_gpu:
        return None
    values = values_of(subject, layouts_of(subject, bind_buffers(built, subject.written, host)))
    code = machine_code(subject.written, built.target, subject.lowered(host), values)
    return code and replace(code, funcs={built.names.shown(f): c for f, c in code.funcs.items()})
