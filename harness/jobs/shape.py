"""Describes the untraced code of a built pipeline, without compiling or running it."""

from __future__ import annotations

import hashlib
import json

from harness.jobs.kinds import ShapeJob
from harness.jobs.workbench import Workbench
from harness.schedule.model import CodeShape
from harness.sources.other_machines import lowered_for_gpu
from harness.subject.directives import Directives
from harness.subject.outline import Outline


def describe(_: ShapeJob, bench: Workbench) -> CodeShape:
    built = bench.build(to_run=False)
    subject = built.subject
    lowered = lowered_for_gpu(built) or subject.lowered(built.target)
    names = {name: each.shown for name, each in built.names.funcs.items()}

    def described(anonymous: bool) -> tuple[dict[str, dict[str, str]], list[str]]:
        directives = Directives(subject, names, anonymous)
        return directives.by_stage(), Outline(lowered, names, directives.loops).lines

    digest = hashlib.sha256(json.dumps(described(anonymous=True), sort_keys=True).encode())
    return CodeShape(*described(anonymous=False), digest.hexdigest()[:16])
