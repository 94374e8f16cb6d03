"""Says what a file holds, and at what size a variant would run."""

from __future__ import annotations

import inspect

from harness.jobs.kinds import ListJob, Sizes, SizesJob
from harness.jobs.workbench import Workbench
from harness.sources.loading import default_params, load_algorithms, variants_of
from harness.sources.sizes import least_size
from harness.spec.declare import Variant
from harness.spec.origin import Origin, PipelineInfo


def choose_sizes(_: SizesJob, bench: Workbench) -> Sizes:
    built = bench.build()
    return Sizes(built.size, built.full_size, least_size(built))


def list_pipelines(job: ListJob, _: Workbench) -> list[PipelineInfo]:
    origin, sweeps = job.variant.origin, job.request.sweeps
    algorithms, module_doc = load_algorithms(origin)
    return [
        PipelineInfo(
            algorithm.name,
            Origin(origin.path, algorithm.name, origin.pickled),
            algorithm.code,
            inspect.cleandoc(module_doc),
            # The values stay in the worker: they may be Halide objects, which do not pickle.
            [
                Variant(each.name, each.schedule, each.code)
                for each in variants_of(algorithm, sweeps)
            ],
            {name: _spell(value) for name, value in default_params(algorithm).items()},
            {name: each.tolerance for name, each in algorithm.references.items()},
        )
        for algorithm in algorithms
    ]


def _spell(value: object) -> str:
    if isinstance(value, tuple):
        return "x".join(map(str, value))
    return "" if value is None else str(value)
