"""Reads the machine code of a built pipeline, for the target that its schedule is written for."""

from __future__ import annotations

from dataclasses import replace

from harness.compiler.machine_code import machine_code
from harness.jobs.kinds import MachineCodeJob
from harness.jobs.workbench import Workbench
from harness.schedule.machine_code import MachineCode
from harness.sources.sizes import guessed_values


def read_machine_code(_: MachineCodeJob, bench: Workbench) -> MachineCode | None:
    built, host = bench.build(), bench.targets.compiled_for
    subject = built.subject
    if subject.for_gpu:
        return None
    code = machine_code(subject.written, built.target, subject.lowered(host), guessed_values(built))
    return code and replace(code, funcs={built.names.shown(f): c for f, c in code.funcs.items()})
