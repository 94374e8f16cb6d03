"""The baseline file of one variant. `docs/baselines.md` specifies its format."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from harness.api.runs import Run
from harness.api.tracing import Attempt
from harness.errors import BadInput
from harness.files import json_text, write_file
from harness.native import Array
from harness.trace.model import STORE_KINDS, Trace

FORMAT = 1
_BLOCKS = 32

_SHARED = "stores loads points recomputed updates unused vector_share vector_width cache_misses"
_MEMORY = "peak_heap_bytes peak_stack_bytes"
_TOTALS = f"{_SHARED} inlined_calls cache_bytes parallel_tasks task_balance serial_share"
_PER_FUNC = f"{_SHARED} inlined calls bounds type"


@dataclass
class Output:
    type: str
    shape: list[int]
    """In Halide's order."""
    sha256: str
    least: float | None
    most: float | None
    mean: float | None
    sums: list[float]
    """For floats, whose last bits depend on the system's `sin`: weighted sums of equal blocks."""
    nonfinite: str | None
    """For floats: a digest of where the NaNs and infinities are."""


@dataclass
class Baseline:
    format: int
    halide: str
    file: str
    pipeline: str
    schedule: str
    size: list[int]
    given_size: list[int] | None
    given_params: dict[str, str]
    """With `given_size`, the options that `accept` had, which `check` uses again."""
    figures: dict[str, Any]
    funcs: dict[str, dict[str, Any]]
    outputs: dict[str, Output]


def baseline_of(
    attempt: Attempt, run: Run, size: list[int] | None, params: dict[str, str]
) -> Baseline:
    figures, trace = run.figures, run.trace
    # Threads that really ran at once may hold more or less memory from one run to the next.
    memory = [] if trace.interleaved else _MEMORY.split()
    order, orders = _store_orders(trace)
    return Baseline(
        FORMAT,
        version("halide"),
        attempt.listing.origin.path.name if attempt.listing.origin.path else "",
        attempt.listing.name,
        attempt.variant.name,
        figures.size or [],
        size,
        params,
        _known(figures, [*_TOTALS.split(), *memory], order),
        {
            name: _known(own, [*_PER_FUNC.split(), *memory], orders.get(name))
            for name, own in figures.funcs.items()
        },
        {name: _summarize(array) for name, array in run.outputs.items()},
    )


def _known(figures: object, fields: list[str], order: str | None) -> dict[str, Any]:
    values = {name: getattr(figures, name) for name in fields} | {"order": order}
    rounded = {name: round(v, 6) if isinstance(v, float) else v for name, v in values.items()}
    return {
        name: json.loads(json.dumps(value)) for name, value in rounded.items() if value is not None
    }


def _store_orders(trace: Trace) -> tuple[str | None, dict[str, str]]:
    """Digests of which Func each store went to, and for each Func, of the points in turn."""
    stored = sorted((func for func in trace.funcs if func.stores), key=lambda func: func.name)
    if trace.interleaved and any(func.note and func.note.parallel for func in stored):
        return None, {}
    ranks = np.zeros(len(trace.funcs), "<i4")
    ranks[[func.index for func in stored]] = range(len(stored))
    whole, own = hashlib.sha256(), {func.index: hashlib.sha256() for func in stored}
    for rows, _, _ in trace.rows:
        stores = rows[np.isin(rows["kind"], STORE_KINDS) & (rows["cell"] >= 0)]
        whole.update(ranks[stores["func"]].tobytes())
        for number in np.unique(stores["func"]).tolist():
            cells, dimensions = (
                stores["cell"][stores["func"] == number],
                trace.funcs[number].dimensions,
            )
            own[number].update(
                trace.cells.coordinates(cells, dimensions or 0).astype("<i4").tobytes()
            )
    digests = {func.name: own[func.index].hexdigest()[:16] for func in stored}
    return None if trace.interleaved else whole.hexdigest()[:16], digests


def _digest(array: Array) -> str:
    return hashlib.sha256(array.astype(array.dtype.newbyteorder("<")).tobytes()).hexdigest()[:16]


def _summarize(array: Array) -> Output:
    values = array.astype(np.float64).ravel()
    finite = np.isfinite(values)
    shown = values[finite]
    with np.errstate(over="ignore"):
        least, most, mean = (
            _rounded(each) if shown.size else None
            for each in (
                shown.min(initial=np.inf),
                shown.max(initial=-np.inf),
                (shown / max(shown.size, 1)).sum(),
            )
        )
    sums, nonfinite = [], None
    if array.dtype.kind == "f":
        # The weights make the sums notice values that change places.
        weighted = np.where(finite, values, 0) * ((8 + np.arange(values.size) % 7) / 16)
        blocks = np.array_split(weighted, min(_BLOCKS, values.size))
        sums = [_rounded((block / len(block)).sum()) for block in blocks]
        nonfinite = _digest(
            np.where(finite, 0, np.nan_to_num(values, nan=1, posinf=2, neginf=3)).astype("u1")
        )
    return Output(
        str(array.dtype),
        list(array.shape[::-1]),
        _digest(array),
        least,
        most,
        mean,
        sums,
        nonfinite,
    )


def _rounded(number: Any) -> float:
    return float(f"{number:.15g}") if abs(number) < 1e308 else float(number)


def write_baseline(path: Path, baseline: Baseline) -> None:
    write_file(path, json_text(asdict(baseline), sort_keys=True))


def read_baseline(path: Path) -> Baseline:
    try:
        document = json.loads(path.read_bytes())
        if isinstance(document, dict) and document.get("format", FORMAT) != FORMAT:
            raise BadInput(
                f"{path} has format {document['format']}, and this halide-viz reads format "
                f"{FORMAT}. Upgrade halide-viz."
            )
        return msgspec.convert(document, Baseline)
    except (ValueError, msgspec.ValidationError) as error:
        raise DamagedBaseline(f"{path} is not a baseline: {error}.") from error


class DamagedBaseline(BadInput):
    """A file that `accept` may write afresh, unlike one from a later release."""
