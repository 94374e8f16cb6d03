"""Says what a file holds, and at what size a variant would run."""

from __future__ import annotations

import inspect
from dataclasses import replace

from harness.cpp.declaring import CppGenerator
from harness.jobs.kinds import ListJob, Sizes, SizesJob
from harness.jobs.workbench import Workbench
from harness.sources.loading import load_algorithms
from harness.sources.parameters import default_params, takes_param, variants_of
from harness.sources.sizes import least_size, legal_size
from harness.spec.declare import Algorithm, Variant
from harness.spec.origin import PipelineInfo


def choose_sizes(_: SizesJob, bench: Workbench) -> Sizes:
    built = bench.build()
    return Sizes(built.size, built.full_size, least_size(built), legal_size(built, built.size))


def list_pipelines(job: ListJob, _: Workbench) -> list[PipelineInfo]:
    algorithms, module_doc = load_algorithms(job.variant.origin)
    asked = [*job.request.params, *job.request.sweeps] if len(algorithms) > 1 else []
    refused = [
        frozenset(name for name in asked if each.is_generator and not takes_param(each, name))
        for each in algorithms
    ]
    by_all = frozenset.intersection(*refused)  # These are a mistake, which building reports.
    pipelines = []
    for algorithm, names in zip(algorithms, refused, strict=True):
        origin = replace(
            job.variant.origin,
            name=algorithm.name,
            library=algorithm.library,
            takes_cxxflags=isinstance(algorithm.function, CppGenerator) and not algorithm.library,
            params_of_others=job.variant.origin.params_of_others | names - by_all,
        )
        swept = variants_of(algorithm, job.request.without(origin.params_of_others).sweeps)
        # The values stay in the worker: they may be Halide objects, which do not pickle.
        variants = [Variant(each.name, each.schedule, each.code) for each in swept]
        doc, params = inspect.cleandoc(module_doc), _params(algorithm)
        references = {name: each.tolerance for name, each in algorithm.references.items()}
        pipelines.append(
            PipelineInfo(algorithm.name, origin, algorithm.code, doc, variants, params, references)
        )
    return pipelines


def _params(algorithm: Algorithm) -> dict[str, str]:
    """Of a CMake project only those that it sets, since the rest would take compiling it all."""
    params = algorithm.library.params if algorithm.library else default_params(algorithm)
    return {name: _spell(value) for name, value in params.items()}


def _spell(value: object) -> str:
    if isinstance(value, tuple):
        return "x".join(map(str, value))
    return "" if value is None else str(value)
