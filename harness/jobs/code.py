"""Identifies and describes the code of a built pipeline for one target, without running it."""

from __future__ import annotations

from collections.abc import Iterator

from harness.compiler.expressions import text_of
from harness.jobs.kinds import CodeJob, Identified
from harness.jobs.workbench import Workbench
from harness.schedule.description import Code, Constraint, Description, Input
from harness.schedule.names import Name, Names, is_numbered, plain_name
from harness.sources.building import Built
from harness.sources.shapes import output_estimates
from harness.subject.definitions import read_algorithm
from harness.subject.identity import Identity, digest_of
from harness.subject.outline import Outline
from harness.subject.schedule_reading import read_nests, read_schedule
from harness.subject.subject import output_parameters


def identify(job: CodeJob, bench: Workbench) -> Identified:
    built = bench.build(to_run=False)
    subject, names = built.subject, built.names
    known = {n: job.inputs[names.shown(n)] for n in subject.inputs if names.shown(n) in job.inputs}
    identity = Identity(subject, {name: each.number for name, each in known.items()})
    given = digest_of(identity.inputs(), _conditions(job, bench, built))
    code = Code(identity.written(), "", given, job.request.target or "")
    if code.written != job.described:
        code.description = Description(
            read_algorithm(subject, names, identity.names),
            read_schedule(subject.pipeline),
            read_nests(subject.pipeline),
            subject.pipeline.output_names,
            [*_constraints(built)],
            Names(
                funcs={name: Name(each.shown) for name, each in names.funcs.items()},
                vars={
                    n: each for n, each in names.vars.items() if is_numbered(n.partition("$")[0])
                },
            ),
        )
    if job.old and (job.old.written, job.old.target) == (code.written, code.target):
        code.lowered, code.outline = job.old.lowered, job.old.outline
    else:
        if not job.only_describe:
            code.lowered = identity.lowered(built.gpu_target if subject.for_gpu else built.target)
        if not job.described:
            lowered = built.lowered_for_gpu() or subject.lowered(built.target)
            code.outline = Outline(lowered, subject.pipeline, names).lines
    # A new name that takes the number of a lost one takes its samples too.
    samples = {each.number: each.sample for each in job.inputs.values()}
    inputs = {
        name: Input(number, samples.get(number, plain_name(name)))
        for name, number in identity.names.inputs.items()
    }
    return Identified(
        code,
        {names.shown(name): each for name, each in inputs.items()},
        {plain_name(name): each.sample for name, each in inputs.items()},
        built.takes_size,
        bool(identity.names.externs),
    )


def _conditions(job: CodeJob, bench: Workbench, built: Built) -> list[object]:
    """What else the figures depend on."""
    given = [getattr(each, "pixels", each) for each in job.request.inputs.values()]
    return [
        ([*job.request.inputs], sorted(job.request.input_sizes.items())),
        [(each.shape, str(each.dtype), each.tobytes()) for each in given],
        (built.own_size, built.time_size, built.output_size, output_estimates(built)),
        (built.given_outputs, bench.algorithm and bench.algorithm.cache),
    ]


def _constraints(built: Built) -> Iterator[Constraint]:
    """What a Buffer promises decides whether its vectors are dense and aligned."""
    subject = built.subject
    firsts = {f.output_buffers[0]: f.name for f in subject.pipeline.funcs if f.output_buffers}
    for name, buffer in (subject.inputs | output_parameters(subject.untraced)).items():
        if not buffer.is_buffer() or (name not in firsts and name not in subject.inputs):
            continue
        shown = firsts.get(name, name)
        for axis in range(buffer.dimensions()):
            for part in ("min", "extent", "stride"):
                value = getattr(buffer, f"{part}_constraint")(axis)
                text = text_of(value) if value.defined() else None
                if text != ("1" if (part, axis) == ("stride", 0) else None):
                    yield Constraint(shown, part, axis, text)
        if buffer.host_alignment() > buffer.type().bytes():
            yield Constraint(shown, "alignment", None, str(buffer.host_alignment()))
