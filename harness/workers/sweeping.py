"""Makes a variant for each value that `--sweep` gives a parameter."""

from __future__ import annotations

import inspect
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from harness.errors import BadInput
from harness.limits import MAX_VARIANTS
from harness.spec.declare import Algorithm, Variant
from harness.spec.params import read_param


def swept(
    algorithm: Algorithm, variants: list[Variant], sweeps: Mapping[str, Sequence[str]]
) -> list[Variant]:
    """A parameter that some schedule functions take leaves the other schedules as they are."""
    for name, values in sweeps.items():
        own = {
            schedule: parameter.default
            for schedule, function in algorithm.schedules.items()
            if (parameter := inspect.signature(function).parameters.get(name))
        }
        found: dict[str, Variant] = {}
        for variant in variants:
            if own and variant.schedule not in own:
                found[variant.name] = variant
                continue
            for text in values:
                value: object = text  # The pipeline's own parameters are read as it is built.
                if own:
                    like = variant.params.get(name, own[variant.schedule])
                    value = read_param(
                        name, text, None if like is inspect.Parameter.empty else like
                    )
                label = _relabelled(variant.name.split(","), name, text)
                found[label] = replace(variant, name=label, params=variant.params | {name: value})
        variants = [*found.values()]
        if len(variants) > MAX_VARIANTS:
            raise BadInput(
                f"--sweep makes {len(variants):,} variants. The limit is {MAX_VARIANTS}."
            )
    return variants


def _relabelled(parts: Collection[str], name: str, text: str) -> str:
    """The new values take the place of any that the file sweeps."""
    return ",".join(
        [*(part for part in parts if not part.startswith(f"{name}=")), f"{name}={text}"]
    )
