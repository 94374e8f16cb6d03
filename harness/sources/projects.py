"""Makes a pipeline of each add_halide_library in a CMake project. Only a worker calls this."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from harness.cpp import cmake, declaring
from harness.cpp.declaring import CppGenerator, HalideLibrary
from harness.cpp.text import read_source
from harness.errors import BadInput, unknown_name
from harness.spec.declare import Algorithm, Code, Variant
from harness.spec.origin import Origin, automatic_variant


def libraries_of(origin: Origin) -> list[HalideLibrary]:
    """Once a command has listed them, its other jobs need not ask CMake."""
    if origin.library:
        return [origin.library]
    assert origin.path is not None
    build = origin.build or cmake.find_build(origin.path.parent)
    libraries = {each.name: each for each in cmake.halide_libraries(build)}
    if not libraries:
        raise BadInput(f"As {build} is configured, {origin.path} calls no add_halide_library.")
    if origin.name and origin.name not in libraries:
        raise unknown_name(f"Halide library in {build.name} named", origin.name, libraries)
    return [libraries[origin.name]] if origin.name else [*libraries.values()]


def algorithm_of(
    library: HalideLibrary, load: Callable[[Origin], tuple[list[Algorithm], str]]
) -> Algorithm:
    """It has a variant for each of the library's targets. Nothing is compiled yet."""
    if library.script:
        algorithm = Algorithm(load(Origin(library.script, library.generator))[0][0].function)
    else:
        algorithm = Algorithm(CppGenerator(_file_of(library), library.generator, library))
    algorithm.name, algorithm.library = library.name, library
    own = Variant("default", "default", Code(algorithm.code.doc))
    if library.autoscheduler:
        own = automatic_variant(library.autoscheduler)
    several = len(library.targets) > 1
    algorithm.variants = [
        Variant(f"{own.name},target={target}" if several else own.name, own.schedule, own.code)
        for target in library.targets
    ]
    return algorithm


def _file_of(library: HalideLibrary) -> Path:
    """The source that registers its Generator."""
    files = [source.path for source in library.recipe.sources if source.path.is_file()]
    own = (
        each for each in files if library.generator in declaring.registered_names(read_source(each))
    )
    return next(own, files[0] if files else Path(os.devnull))
