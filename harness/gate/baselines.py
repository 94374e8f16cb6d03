"""The baseline file of one variant. `docs/baselines.md` specifies its format."""

from __future__ import annotations

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from harness.analysis.figure_table import Use, figures_for
from harness.analysis.figures import Figures
from harness.errors import BadInput
from harness.files import json_text, write_file
from harness.gate.fingerprints import Fingerprint, fingerprint_of
from harness.runs.run import Run
from harness.schedule.description import Code, Definition, Description, Input
from harness.schedule.model import ScheduledFunc
from harness.trace.events import LOAD
from harness.trace.model import STORE_KINDS, Trace, TracedFunc

FORMAT = 3
TARGETS = {
    "x86-64-linux-sse41": "SSE4.1",
    "x86-64-linux-avx-avx2-f16c-fma-sse41": "AVX2",
    "arm-64-linux": "64-bit Arm",
}
"""Those that the code is guarded for, unless the user names one."""
PICTURE = "picture"
"""Among targets: the first of them, at the picture's size."""

FigureValues = dict[str, Any]


@dataclass
class RealSize:
    size: list[int]
    """The part of `full_size` that was counted."""
    full_size: list[int]
    figures: FigureValues
    funcs: dict[str, FigureValues]
    outputs: dict[str, Fingerprint]
    """At `full_size`, on inputs of noise. Empty if the pipeline refuses those."""


@dataclass
class Baseline:
    format: int
    halide: str
    file: str
    pipeline: str
    schedule: str
    size: list[int]
    figures: FigureValues
    funcs: dict[str, FigureValues]
    outputs: dict[str, Fingerprint]
    real: RealSize | None = None
    code: dict[str, Code] = field(default_factory=dict)
    """By target. The first has a description, and so has any that is written otherwise."""
    inputs: dict[str, Input] = field(default_factory=dict)
    trials: dict[str, str] = field(default_factory=dict)
    version: str = ""
    shape: dict[str, Any] | None = None
    """Only `migration.py` reads this."""
    source: str | None = None
    """The way from the folder to the file, or a gallery name, unless the folder lies beside it."""
    given_size: tuple[int, ...] | None = None
    """This and the rest are the options that `accept` had, which `check` uses again."""
    given_time_size: tuple[int, ...] | None = None
    given_params: dict[str, str] = field(default_factory=dict)
    given_sweeps: dict[str, list[str]] = field(default_factory=dict)
    given_inputs: dict[str, str] = field(default_factory=dict)
    """The way from the folder to each file."""
    given_input_sizes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    given_target: str | None = None
    given_cxxflags: list[str] = field(default_factory=list)

    @property
    def first_code(self) -> Code:
        """That of SSE4.1, or of the one target that was named."""
        usual = next(iter(TARGETS))
        (first,) = [usual] if usual in self.code else self.code.keys() - {PICTURE}
        return self.code[first]

    @property
    def description(self) -> Description:
        assert self.first_code.description
        return self.first_code.description

    @property
    def algorithms(self) -> dict[str, list[Definition]]:
        codes = self.code.items()
        return {build: code.description.algorithm for build, code in codes if code.description}

    @property
    def real_funcs(self) -> Mapping[str, Mapping[str, object]]:
        return self.real.funcs if self.real else {}

    @property
    def target(self) -> str | None:
        """A CMake project names its own, so no option need give it."""
        return self.first_code.target if self.code else self.given_target

    @property
    def real_size(self) -> list[int]:
        return self.real.full_size if self.real else self.size

    @property
    def unswept_schedule(self) -> str:
        """`tiled`, for the variant `tiled,width=8`."""
        return self.schedule.partition(",")[0]


def baseline_of(run: Run) -> Baseline:
    """As much of one as a trace at the picture's size gives."""
    trace, file = run.trace, run.variant.origin.path
    totals, funcs = gated_figures(run.figures)
    order, stores, loads = _orders(trace)
    for func in trace.funcs:
        orders = {"order": stores.get(func.name), "load_order": loads.get(func.name)}
        funcs[func.name] |= _known(orders | _directives(func))
    return Baseline(
        FORMAT,
        version("halide"),
        file.name if file else "",
        run.variant.pipeline,
        run.variant.name,
        run.figures.size or [],
        totals | _known({"order": order}),
        funcs,
        {name: fingerprint_of(array) for name, array in run.outputs.items()},
        version=version("halide-viz"),
    )


def gated_figures(figures: Figures) -> tuple[FigureValues, dict[str, FigureValues]]:
    """In total, and for each Func and kernel."""

    def gated(of: object, use: Use = Use.GATE) -> FigureValues:
        return _known({figure.key: figure.value(of) for figure in figures_for(use)})

    kernels = {f"kernel {each.title}": gated(each, Use.KERNEL) for each in figures.kernels or ()}
    funcs = {n: gated(f) | _known({"folded": f.folded or None}) for n, f in figures.funcs.items()}
    return gated(figures), funcs | kernels


def _directives(func: TracedFunc) -> dict[str, Any]:
    """What a schedule can change with no effect on a small trace of one thread."""
    note = func.note or ScheduledFunc(func.name)
    reordered = note.storage_order != sorted(note.storage_order)
    return {"storage_order": note.storage_order if reordered else None, "races": note.races or None}


def _known(values: FigureValues) -> FigureValues:
    """The values that are known, as they will read back from JSON."""
    rounded = {name: round(v, 6) if isinstance(v, float) else v for name, v in values.items()}
    known = {name: value for name, value in rounded.items() if value is not None}
    return dict(json.loads(json.dumps(known)))


def _orders(trace: Trace) -> tuple[str | None, dict[str, str], dict[str, str]]:
    """Digests of which Func each store went to, and of each Func's stored and loaded points."""
    stored = sorted((func for func in trace.funcs if func.stores), key=lambda func: func.name)
    if trace.interleaved:
        parallel = any(func.note and func.note.parallel for func in stored)
        return None, {} if parallel else _digests(trace, STORE_KINDS), {}
    ranks = np.zeros(len(trace.funcs), "<i4")
    ranks[[func.index for func in stored]] = range(len(stored))
    whole = hashlib.sha256()
    for rows, _, _ in trace.rows:
        whole.update(ranks[rows["func"][np.isin(rows["kind"], STORE_KINDS)]].tobytes())
    return whole.hexdigest()[:16], _digests(trace, STORE_KINDS), _digests(trace, (LOAD,))


def _digests(trace: Trace, kinds: tuple[int, ...]) -> dict[str, str]:
    digests: dict[str, Any] = defaultdict(hashlib.sha256)
    for rows, _, _ in trace.rows:
        accesses = rows[np.isin(rows["kind"], kinds) & (rows["cell"] >= 0)]
        for func in (trace.funcs[number] for number in np.unique(accesses["func"])):
            cells = accesses["cell"][accesses["func"] == func.index]
            points = trace.cells.coordinates(cells, func.dimensions or 0)
            digests[func.name].update(points.astype("<i4").tobytes())
    return {name: digest.hexdigest()[:16] for name, digest in digests.items()}


def write_baseline(path: Path, baseline: Baseline) -> None:
    document = msgspec.to_builtins(baseline)
    del document["shape"]
    if baseline.source is None:
        del document["source"]
    # A directive's argument, a name or a cost reads better on one line.
    flat = r'\{\n[^][{}]*"(?:is|shown|spills|sample)": [^][{}]*\}'
    text = json_text(document, sort_keys=True)
    write_file(path, re.sub(flat, lambda found: re.sub(r"\n *", " ", found[0]), text))


def read_baseline(path: Path) -> Baseline:
    try:
        document = json.loads(path.read_bytes())
        if not isinstance(document, dict) or "halide" not in document:
            raise OtherJson(
                f"{path} is not a baseline: it names no version of Halide. "
                "Move it away, or give other --baselines."
            )
        if document.get("format", FORMAT) not in range(1, FORMAT + 1):
            raise BadInput(
                f"{path} has format {document['format']}, and this halide-viz reads up to "
                f"{FORMAT}. Upgrade halide-viz."
            )
        baseline = msgspec.convert(document, Baseline)
        is_described = baseline.shape or (baseline.code and baseline.first_code.description)
        if baseline.format > 1 and not (baseline.real and is_described):
            raise ValueError("it lacks `real` or `code`")
        return baseline
    except (ValueError, msgspec.ValidationError) as error:
        raise DamagedBaseline(f"{path} is not a baseline: {error}.") from error


class DamagedBaseline(BadInput):
    """A file that `accept` may write afresh, unlike one from a later release."""


class OtherJson(BadInput):
    """Sound JSON that is not ours. Other tools have folders named `baselines` too."""
