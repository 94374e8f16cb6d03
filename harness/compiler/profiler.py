"""Reads the report that Halide's profiler prints after each run."""

from __future__ import annotations

import re

ALLOCATOR = ("halide_malloc", "halide_free")
"""The report lists these as if they were Funcs."""

_TOTAL = re.compile(r"total time: .* samples: (\d+)")
_FUNC = re.compile(r"(?m)^ +(.+): +[\d.]+ms +\( *([\d.]+)%")


def samples_in(report: str) -> dict[str, float]:
    """By Halide's name for each Func. The profiler takes about one a millisecond."""
    total = _TOTAL.search(report)
    count = int(total[1]) if total else 0
    return {name: count * float(share) / 100 for name, share in _FUNC.findall(report)}
