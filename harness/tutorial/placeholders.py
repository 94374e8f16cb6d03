"""Puts the traced figures into the course's prose, and holds the prose to them.

`{tiled.stores}` is a figure of a schedule, and `{tiled.blur_x.stores}` one of a Func in it. A line
such as `::: tiled.stores > sliding.stores` is not shown: it states what the words around it rest
on, and stops the build if that is no longer so.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Mapping
from typing import Any

from harness import wording
from harness.analysis.figures import Figures
from harness.errors import PipelineFailed

_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_CLAIM = re.compile(r"^::: (.*)\n?", re.M)
_RELATIONS = {"<": operator.lt, "==": operator.eq, ">": operator.gt}


def filled(text: str, runs: Mapping[str, Figures]) -> str:
    for claim in _CLAIM.findall(text):
        terms = claim.split()
        values = [int(term) if term.isdigit() else _figure(term, runs) for term in terms[::2]]
        for left, relation, right in zip(values, terms[1::2], values[1:], strict=False):
            if not _RELATIONS[relation](left, right):
                raise PipelineFailed(f"The lesson says that {claim}, but the trace has {values}.")
    shown = _CLAIM.sub("", text).strip()
    return _PLACEHOLDER.sub(lambda found: _spell(found[1], _figure(found[1], runs)), shown)


def _figure(path: str, runs: Mapping[str, Figures]) -> Any:
    schedule, *names = path.split(".")
    value: Any = runs.get(schedule)
    if value and len(names) > 1 and names[0] in value.funcs:
        value = value.funcs[names.pop(0)]
    for name in names:
        value = getattr(value, name, None)
    if not isinstance(value, int | float | list):
        raise PipelineFailed(f"The lesson asks for {path}, which the trace does not give.")
    return value


def _spell(path: str, value: Any) -> str:
    if isinstance(value, list):
        return wording.shape(value)
    if path.endswith("_bytes"):
        return wording.byte_size(value).replace(" ", "\N{NO-BREAK SPACE}")
    if path.endswith("_share"):
        return wording.percent(value)
    return wording.ratio(value) if isinstance(value, float) else wording.count(value)
