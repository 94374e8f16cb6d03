"""What comparing several files adds: a name for each run, and a check that the inputs agree."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from harness import wording
from harness.errors import BadInput
from harness.files import relative_path
from harness.runs.run import Run
from harness.spec.origin import Origin, VariantRef


def names_of(variants: Sequence[VariantRef]) -> list[str]:
    """The schedules' own, or with several pipelines, `old:tiled` and `new:tiled`."""
    origins = [*dict.fromkeys(variant.origin for variant in variants)]
    if len(origins) == 1:
        return [variant.name for variant in variants]
    candidates = [_prefixes(origin, number) for number, origin in enumerate(origins, 1)]
    distinct = next(each for each in zip(*candidates, strict=True) if len(set(each)) == len(each))
    prefixes = dict(zip(origins, distinct, strict=True))
    return [
        prefixes[each.origin] + ("" if each.name == "default" else f":{each.name}")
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
            func.name: f"{func.dimensions}-dimensional {run.figures.funcs[func.name].type}"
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
