"""Which variants to compare, from one file or several, what to call them and how inputs pair."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harness import wording
from harness.errors import BadInput
from harness.files import relative_path
from harness.runs.run import Run
from harness.runs.variants import PipelineLike, list_pipelines, locate, require_one_pipeline, select
from harness.spec.origin import Origin, VariantRef
from harness.spec.request import Request
from harness.workers.pool import Workers


def variants_of(
    workers: Workers, pipelines: Sequence[PipelineLike], request: Request
) -> list[VariantRef]:
    """The schedules, and then the references, each of which borrows the first one's inputs."""
    if not pipelines:
        raise BadInput("Give at least one pipeline to compare.")
    listed = [list_pipelines(workers, locate(each), request) for each in pipelines]
    found = [pipeline for in_file in listed for pipeline in in_file]
    named = request.schedules
    variants = select(found, [n for n in named if not any(n in each.references for each in found)])
    references = [
        replace(host, reference=name, slack=slack)
        for each in found
        for name, slack in each.references.items()
        for host in [variant for variant in variants if variant.origin == each.origin][:1]
        if name in named or not named
    ]
    if len(listed) == 1:
        require_one_pipeline(variants)
        return variants + references
    for given, in_file in zip(pipelines, listed, strict=True):
        own = select(in_file, ())
        require_one_pipeline(own)
        if all(variant.origin != own[0].origin for variant in variants):
            raise BadInput(
                f"{given} has none of the schedules that you named, so it would not be compared. "
                f"Add one of its own: {', '.join(variant.name for variant in own)}."
            )
    if len(set(variants)) < len(variants):
        raise BadInput("The same pipeline is named twice. Name it once, or name two versions.")
    return variants + references


def names_of(variants: Sequence[VariantRef]) -> list[str]:
    """The schedules' own, or with several pipelines, `old:tiled` and `new:tiled`."""
    origins = [*dict.fromkeys(variant.origin for variant in variants)]
    if len(origins) == 1:
        return [variant.reference or variant.name for variant in variants]
    candidates = [_prefixes(origin, number) for number, origin in enumerate(origins, 1)]
    distinct = next(each for each in zip(*candidates, strict=True) if len(set(each)) == len(each))
    prefixes = dict(zip(origins, distinct, strict=True))
    return [
        prefixes[each.origin] + f":{each.reference or each.name}".removesuffix(":default")
        for each in variants
    ]


def _prefixes(origin: Origin, number: int) -> list[str]:
    """The shortest first."""
    path = origin.path or Path(origin.name or "")
    return [path.stem, path.name, origin.name or "", relative_path(path, Path()), str(number)]


def share_input_names(runs: Sequence[Run]) -> bool:
    """Whether the pipelines' inputs can be paired by name. If not, their order pairs them."""
    inputs = {
        run.variant.origin: {
            func.name: f"{func.dimensions}-dimensional {func.type_name}"
            for func in run.trace.funcs
            if func.role == "input" and not (func.note and func.note.embedded)
        }
        for run in runs
    }
    (first, expected), *others = inputs.items()
    for origin, actual in others:
        if sorted(actual.values()) != sorted(expected.values()):
            raise BadInput(
                f"The inputs do not agree: {_describe(first, expected)}, "
                f"and {_describe(origin, actual)}."
            )
    return bool(others) and all(actual == expected for _, actual in others)


def _describe(origin: Origin, inputs: dict[str, str]) -> str:
    each = wording.listing([f"a {kind} {name}" for name, kind in inputs.items()])
    return f"{origin.path.name if origin.path else origin.name} takes {each or 'none'}"
