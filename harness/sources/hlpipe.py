"""Reads a file that Halide's `serialize_pipeline` wrote."""

from __future__ import annotations

import json
import re
from pathlib import Path

import halide as hl

from harness.compiler.schema import decode
from harness.errors import BadInput
from harness.schedule.calls import Observed
from harness.spec.declare import Algorithm
from harness.subject.portable import PortablePipeline
from harness.subject.subject import Subject, carrier
from harness.subject.unpacking import unpack

_REMARK = (
    "A .hlpipe file does not keep its inputs' strides, bounds or alignment, so they are planar "
    "and unconstrained here."
)


def read_hlpipe(path: Path) -> Algorithm:
    """Halide does not verify the bytes, and may crash on them. Only a worker calls this."""
    data = path.read_bytes()
    ours = decode(hl.serialize_pipeline(carrier()))
    try:
        written = decode(data)
        version, installed = written.halide_version, ours.halide_version
        if not re.fullmatch(r"\d+(\.\d+)+", version):
            raise ValueError("The file has no mark but its version.")
        # The format's own version stays the same over releases that change the format.
        if version.split(".")[0] != installed.split(".")[0]:
            raise BadInput(
                f"{path.name} is from Halide {version}, and halide-viz has Halide {installed}. "
                "Write it again with that."
            )
        subject = Subject.of(unpack(PortablePipeline(data))[0])
    except BadInput:
        raise
    except Exception as error:
        reason = f" {error}".rstrip() if isinstance(error, hl.HalideError) else ""
        raise BadInput(f"{path.name} is damaged, or is no Halide pipeline.{reason}") from error
    has_inputs = any(each.is_buffer() for each in subject.inputs.values())
    packed = PortablePipeline(data, remarks=[_REMARK] if has_inputs else [])
    packed.observed = json.dumps(Observed(in_cpp=True))
    return Algorithm.of_built(path.stem, packed)
