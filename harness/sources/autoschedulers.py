"""Has one of the autoschedulers in Halide's wheel schedule a pipeline."""

from __future__ import annotations

import re
import textwrap
from dataclasses import replace
from pathlib import Path

import halide as hl

from harness.compiler.targets import with_gpu
from harness.errors import PipelineFailed
from harness.schedule.listing import tied_by_name
from harness.sources.buffers import input_shape, output_shape
from harness.sources.building import Built
from harness.spec.origin import automatic_variant
from harness.subject.rewrites.restoring import with_funcs_restored
from harness.subject.subject import Subject

# Fixed, so that the schedule is the same on every machine. It matches the simulated workers.
_CORES = "4"


def autoschedule(built: Built) -> Built:
    """Estimates are set to the real sizes: with larger ones it computes far more than asked."""
    if not (name := built.autoscheduler):
        return built
    plugins = list(Path(hl.install_dir()).glob(f"*/*autoschedule_{name.lower()}.*"))
    if not plugins:
        raise PipelineFailed(f"This build of Halide has no {name} autoscheduler.")
    hl.load_plugin(str(plugins[0]))

    written = built.subject
    pipeline = written.load(written.pipeline)
    for output in pipeline.outputs():
        if output.dimensions():
            output.set_estimates([hl.Range(0, extent) for extent in output_shape(built, output)])
    for parameter in written.inputs.values():
        if not parameter.is_buffer():
            parameter.set_estimate(parameter.scalar_expr())
            continue
        buffer = parameter.buffer()
        for axis, extent in enumerate(input_shape(built, parameter)):
            bound = buffer.defined()
            parameter.set_min_constraint_estimate(axis, buffer.dim(axis).min() if bound else 0)
            parameter.set_extent_constraint_estimate(
                axis, buffer.dim(axis).extent() if bound else extent
            )

    # Anderson2021 schedules for nothing but a GPU.
    target = with_gpu(built.target) if name == "Anderson2021" else built.target
    params = hl.AutoschedulerParams(name, {"parallelism": _CORES})
    source = _schedule_calls(pipeline.apply_autoscheduler(target, params).schedule_source)
    subject = Subject.of(pipeline)
    subject.pipeline = with_funcs_restored(subject.pipeline, written.pipeline)
    listing = tied_by_name(source, {f.name.replace("$", "_"): f.name for f in subject.funcs})
    caption = automatic_variant(name).code.summary
    return replace(
        built, subject=subject, target=target, listing=listing, caption=caption, autoscheduler=""
    )


def _schedule_calls(source: str) -> str:
    """The generated C++ without its declarations."""
    declaration = re.compile(
        r"\s*(using |(Func|Var|RVar) \w+( = (pipeline|\w+)\.(get_|args)|\()|[{}]?$)"
    )
    lines = [line for line in source.splitlines() if not declaration.match(line)]
    return textwrap.dedent("\n".join(lines))
