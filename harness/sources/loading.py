"""Finds the pipelines in a file of any kind. It runs the user's code, so only a worker calls it."""

from __future__ import annotations

import importlib.util
import io
import json
import os
import pickle
import re
import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import redirect_stdout
from contextvars import Context
from pathlib import Path
from types import ModuleType

import halide as hl

from harness.compiler.hooks import reset_random_counters
from harness.compiler.schema import decode
from harness.cpp import bridge, cmake, declaring
from harness.cpp.declaring import CppGenerator, HalideLibrary
from harness.errors import BadInput, unknown_name
from harness.schedule.calls import Observed
from harness.sources.causes import is_users
from harness.sources.parameters import variants_of
from harness.spec.declare import Algorithm, Code, Variant
from harness.spec.origin import AUTO_PREFIX, Origin, VariantRef, automatic_variant
from harness.spec.request import Sweeps
from harness.subject.portable import PortablePipeline
from harness.subject.subject import Subject, carrier
from harness.subject.unpacking import unpack

_UNCONSTRAINED = (
    "A .hlpipe file does not keep its inputs' strides, bounds or alignment, so they are planar "
    "and unconstrained here."
)


def load_algorithms(origin: Origin) -> tuple[list[Algorithm], str]:
    """The pipelines that an origin names, and their module's docstring."""
    if origin.path is None:
        return [pickle.loads(origin.pickled or b"")], ""
    if origin.path.name == declaring.PROJECT_FILE:
        # Once a command has listed the libraries, its other jobs need not ask CMake.
        libraries = [origin.library] if origin.library else _libraries(origin.path, origin)
        return [*map(_library_algorithm, libraries)], ""
    if origin.path.suffix in declaring.SUFFIXES:
        return _cpp_generators(origin.path, origin.name), ""
    if origin.path.suffix == ".hlpipe":
        return [_read_hlpipe(origin.path)], ""
    module = _import_file(origin.path)
    return _python_pipelines(module, origin.path, origin.name), module.__doc__ or ""


def fresh_copies(variant: VariantRef, sweeps: Sweeps) -> Iterator[tuple[Algorithm, Variant]]:
    """A variant and its pipeline without end, each time as a new process would find them.

    Choosing a size takes several builds, and each would define and schedule a global Func again.
    """
    origin, earlier_modules = variant.origin, set(sys.modules)
    (algorithm, *_), _ = load_algorithms(origin)
    # Variants go by their places, since a name may hold the number of an unnamed Var.
    names = [each.name for each in variants_of(algorithm, sweeps)]
    while True:
        own = dict(zip(names, variants_of(algorithm, sweeps), strict=True)).get(variant.name)
        yield algorithm, own or automatic_variant(variant.name.removeprefix(AUTO_PREFIX))
        if origin.path:
            _forget_users_modules(sys.modules.keys() - earlier_modules, origin.path.parent)
        hl._generator_helpers._python_generators.clear()
        reset_random_counters()
        with redirect_stdout(io.StringIO()):  # It has printed all this before.
            (algorithm, *_), _ = Context().run(load_algorithms, origin)


def _forget_users_modules(names: Iterable[str], folder: Path) -> None:
    """A package with compiled parts stays, since those cannot be loaded twice."""
    files = {name: getattr(sys.modules[name], "__dict__", {}).get("__file__") for name in names}
    paths = {name: Path(file) for name, file in files.items() if file}
    compiled = {name.partition(".")[0] for name, path in paths.items() if path.suffix != ".py"}
    for name, path in paths.items():
        movable = is_users(str(path)) and name.partition(".")[0] not in compiled
        if movable or (path.parent == folder and path.suffix == ".py"):
            del sys.modules[name]
    # A package would still hand out the old module as its attribute.
    for name in paths.keys() - sys.modules.keys():
        package, _, module = name.rpartition(".")
        getattr(sys.modules.get(package), "__dict__", {}).pop(module, None)


def _python_pipelines(module: ModuleType, path: Path, wanted: str | None) -> list[Algorithm]:
    found: dict[str, Algorithm] = {}
    aliases: dict[str, str] = {}
    for name, value in vars(module).items():
        if isinstance(value, Algorithm):
            found[value.name], aliases[name] = value, value.name
        elif isinstance(value, type) and hasattr(value, "_halide_registered_name"):
            # A declared pipeline takes the place of the bare Generator that it wraps.
            bare = Algorithm(value)
            aliases[name] = found.setdefault(bare.name, bare).name
    if wanted:
        name = wanted if wanted in found else aliases.get(wanted, "")
        aliased = hl._generator_helpers._python_generators.get(wanted)
        if not name and not aliased:
            raise unknown_name(f"pipeline in {path.name} named", wanted, found)
        return [found[name] if name else Algorithm(aliased)]
    if not found:
        raise BadInput(
            f"{path} has no @harness.pipeline function and no @hl.generator class. To "
            f"trace a script as it is, use: halide-viz record -- python {shlex.quote(path.name)}"
        )
    # Pipelines that the file imports for its own use are not its own.
    defined_here = [
        each
        for each in found.values()
        if each.code.file == str(path) or isinstance(each.function, CppGenerator)
    ]
    return defined_here or list(found.values())


def _import_file(path: Path) -> ModuleType:
    """Import a file with its neighbours in reach, as Python would for a script or a package."""
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(path.parent))
    root, parts = path.parent, list[str]()
    while (root / "__init__.py").is_file() and root != root.parent:
        root, parts = root.parent, [root.name, *parts]
    if parts:
        sys.path.insert(1, str(root))
    name = ".".join([*parts, path.stem])
    if name in sys.modules or name in sys.stdlib_module_names or "." in path.stem:
        name = ".".join([*parts, "pipeline_file"])
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _cpp_generators(path: Path, name: str | None) -> list[Algorithm]:
    names = bridge.generator_names(CppGenerator(path, ""))
    if not names:
        raise BadInput(
            f"{path} has no HALIDE_REGISTER_GENERATOR. For a program that uses Halide's JIT, "
            f"use: halide-viz record -- {shlex.quote(path.name)}"
        )
    if name and name not in names:
        raise unknown_name(f"Generator in {path.name} named", name, names)
    # Those of the further sources in $CXXFLAGS are not its own.
    own = [each for each in declaring.registered_names(path) if each in names]
    return [Algorithm(CppGenerator(path, each)) for each in ([name] if name else own or names)]


def _libraries(project: Path, origin: Origin) -> list[HalideLibrary]:
    build = origin.build or cmake.find_build(project.parent)
    libraries = {each.name: each for each in cmake.halide_libraries(build)}
    if not libraries:
        raise BadInput(f"As {build} is configured, {project} calls no add_halide_library.")
    if origin.name and origin.name not in libraries:
        raise unknown_name(f"Halide library in {build.name} named", origin.name, libraries)
    return [libraries[origin.name]] if origin.name else [*libraries.values()]


def _library_algorithm(library: HalideLibrary) -> Algorithm:
    """It has a variant for each of the library's targets. Nothing is compiled yet."""
    if library.script:
        (declared, *_), _ = load_algorithms(Origin(library.script, library.generator))
        algorithm = Algorithm(declared.function)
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
    own = (each for each in files if library.generator in declaring.registered_names(each))
    return next(own, files[0] if files else Path(os.devnull))


def _read_hlpipe(path: Path) -> Algorithm:
    """Halide does not verify the bytes, and may crash on them."""
    data = path.read_bytes()
    ours = decode(hl.serialize_pipeline(carrier()))
    try:
        written = decode(data)
        version, installed = written.halide_version, ours.halide_version
        if not re.fullmatch(r"\d+(\.\d+)+", version):
            raise ValueError("The file has no mark but its version.")
        # The format's own version stays the same over releases that change the format.
        if version.split(".")[0] != installed.split(".")[0]:
            raise BadInput(
                f"{path.name} is from Halide {version}, and halide-viz has Halide {installed}. "
                "Write it again with that."
            )
        subject = Subject.of(unpack(PortablePipeline(data))[0])
    except BadInput:
        raise
    except Exception as error:
        reason = f" {error}".rstrip() if isinstance(error, hl.HalideError) else ""
        raise BadInput(f"{path.name} is damaged, or is no Halide pipeline.{reason}") from error
    has_inputs = any(each.is_buffer() for each in subject.inputs.values())
    packed = PortablePipeline(data, remarks=[_UNCONSTRAINED] if has_inputs else [])
    packed.observed = json.dumps(Observed(in_cpp=True))
    return Algorithm.of_built(path.stem, packed)
