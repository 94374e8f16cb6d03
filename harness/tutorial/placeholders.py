"""Puts the traced figures into the course's prose, and holds the prose to them.

`{tiled.stores}` is a figure of a schedule, and `{tiled.blur_x.stores}` one of a Func in it. A line
such as `::: tiled.stores > sliding.stores` is not shown: it states what the words around it rest
on, and stops the build if that is no longer so. `::: tuned follows plain` states that `tuned` is
`plain` and the directive of its first diagnosis, and `::: nothing follows tuned` that it has none.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Mapping
from typing import Any

from harness.analysis.figure_table import FIGURES, Figure
from harness.analysis.figures import Figures
from harness.errors import PipelineFailed

_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_CLAIM = re.compile(r"^::: (.*)\n?", re.M)
_RELATIONS = {"<": operator.lt, "==": operator.eq, ">": operator.gt}


def filled(text: str, runs: Mapping[str, Figures], sources: Mapping[str, str]) -> str:
    for claim in _CLAIM.findall(text):
        terms = claim.split()
        if terms[1] == "follows":
            _check_step(terms[2], terms[0], runs, sources)
            continue
        values = [int(term) if term.isdigit() else _look_up(term, runs)[1] for term in terms[::2]]
        for left, relation, right in zip(values, terms[1::2], values[1:], strict=False):
            if not _RELATIONS[relation](left, right):
                raise PipelineFailed(f"The lesson says that {claim}, but the trace has {values}.")

    def spell(placeholder: re.Match[str]) -> str:
        figure, value = _look_up(placeholder[1], runs)
        return figure.spell(value).replace(" ", "\N{NO-BREAK SPACE}")

    return _PLACEHOLDER.sub(spell, _CLAIM.sub("", text).strip())


def _check_step(
    before: str, after: str, runs: Mapping[str, Figures], sources: Mapping[str, str]
) -> None:
    if before not in runs or after not in (*runs, "nothing"):
        raise PipelineFailed(f"The lesson goes from {before} to {after}, and lacks one of them.")
    advice = [each.suggestion for each in runs[before].diagnoses[:1]]
    advised = [*sources[before].splitlines(), *advice]
    if sources.get(after, sources[before]).splitlines() != advised:
        raise PipelineFailed(
            f"The lesson says that {after} follows {before}, "
            f"but the advice for {before} is {advice[0] if advice else 'nothing'}."
        )


def _look_up(path: str, runs: Mapping[str, Figures]) -> tuple[Figure, Any]:
    """The figure that `schedule.key` or `schedule.func.key` names, and its value."""
    schedule, _, key = path.partition(".")
    func, _, func_key = key.partition(".")
    figures: object = runs.get(schedule)
    if func_key and schedule in runs and func in runs[schedule].funcs:
        figures, key = runs[schedule].funcs[func], func_key
    value = FIGURES[key].value(figures) if key in FIGURES else None
    if value is None:
        raise PipelineFailed(f"The lesson asks for {path}, which the trace does not give.")
    return FIGURES[key], value
