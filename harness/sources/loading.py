"""Runs a user's file and finds the pipelines in it. Only a worker calls this."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import io
import pickle
import shlex
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import redirect_stdout
from contextvars import Context
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import halide as hl

from harness.compiler.hooks import reset_random_counters
from harness.cpp import bridge, declaring
from harness.cpp.declaring import CppGenerator
from harness.cpp.text import read_source
from harness.errors import BadInput, unknown_name
from harness.limits import MAX_VARIANTS
from harness.sources import projects
from harness.sources.blame import is_users
from harness.sources.hlpipe import read_hlpipe
from harness.spec.declare import Algorithm, Code, Variant
from harness.spec.origin import Origin
from harness.spec.params import read_param
from harness.spec.request import Sweeps
from harness.subject.unpacking import unpack


def load_algorithms(origin: Origin) -> tuple[list[Algorithm], str]:
    """The pipelines that an origin names, and their module's docstring."""
    earlier_modules = set(sys.modules)

    def load_again() -> Algorithm:
        """The file runs again, and so do the user's modules that it imports."""
        if origin.path:
            _forget_users_modules(sys.modules.keys() - earlier_modules, origin.path.parent)
        hl._generator_helpers._python_generators.clear()
        reset_random_counters()
        with redirect_stdout(io.StringIO()):  # It has printed all this before.
            return Context().run(_load, origin)[0][0]

    algorithms, module_doc = _load(origin)
    algorithms[0].load_again = load_again
    return algorithms, module_doc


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


def unbuilt(algorithm: Algorithm, variant: Variant, sweeps: Sweeps) -> tuple[Algorithm, Variant]:
    """The same two, as a new process would find them.

    Choosing a size takes several builds, and each would define and schedule a global Func again.
    """
    if not (algorithm.was_built and algorithm.load_again):
        algorithm.was_built = True
        return algorithm, variant
    fresh = algorithm.load_again()
    # By their places, since a name may hold the number of an unnamed Var.
    names = (each.name for each in variants_of(algorithm, sweeps))
    return fresh, dict(zip(names, variants_of(fresh, sweeps), strict=True)).get(
        variant.name, variant
    )


def _load(origin: Origin) -> tuple[list[Algorithm], str]:
    if origin.path is None:
        return [pickle.loads(origin.pickled or b"")], ""
    if origin.path.name == declaring.PROJECT_FILE:
        libraries = projects.libraries_of(origin)
        return [projects.algorithm_of(each, _load) for each in libraries], ""
    if origin.path.suffix in declaring.SUFFIXES:
        return _cpp_generators(origin.path, origin.name), ""
    if origin.path.suffix == ".hlpipe":
        return [read_hlpipe(origin.path)], ""
    module = _import_file(origin.path)
    found: dict[str, Algorithm] = {}
    aliases: dict[str, str] = {}
    for name, value in vars(module).items():
        if isinstance(value, Algorithm):
            found[value.name], aliases[name] = value, value.name
        elif isinstance(value, type) and hasattr(value, "_halide_registered_name"):
            # A declared pipeline takes the place of the bare Generator that it wraps.
            bare = Algorithm(value)
            aliases[name] = found.setdefault(bare.name, bare).name
    if origin.name:
        name = origin.name if origin.name in found else aliases.get(origin.name, "")
        aliased = hl._generator_helpers._python_generators.get(origin.name)
        if not name and not aliased:
            raise unknown_name(f"pipeline in {origin.path.name} named", origin.name, found)
        return [found[name] if name else Algorithm(aliased)], module.__doc__ or ""
    if not found:
        raise BadInput(
            f"{origin.path} has no @harness.pipeline function and no @hl.generator class. To "
            f"trace a script as it is, use: halide-viz record -- python "
            + shlex.quote(origin.path.name)
        )
    # Pipelines that the file imports for its own use are not its own.
    defined_here = [
        each
        for each in found.values()
        if each.code.file == str(origin.path) or isinstance(each.function, CppGenerator)
    ]
    return defined_here or list(found.values()), module.__doc__ or ""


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
    own = [each for each in declaring.registered_names(read_source(path)) if each in names]
    return [Algorithm(CppGenerator(path, each)) for each in ([name] if name else own or names)]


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


def variants_of(algorithm: Algorithm, sweeps: Sweeps) -> list[Variant]:
    own = (
        algorithm.code.doc if algorithm.is_generator else "Whatever the pipeline itself schedules."
    )
    variants = algorithm.variants or [Variant("default", "default", Code(own))]
    return swept(algorithm, variants, sweeps)


def takes_param(generator: Algorithm, name: str) -> bool:
    """Also as in `src.type`, where it has an input or output `src`."""
    argument, dot, _ = name.partition(".")
    if not dot:
        return name in default_params(generator)
    if not isinstance(generator.function, CppGenerator):
        return hasattr(generator.function, argument)
    names = bridge.Instance(generator.function, hl.get_host_target()).argument_names()
    return argument in names or f"{argument}." in names


def default_params(algorithm: Algorithm) -> dict[str, object]:
    """A function's keyword-only parameters, or a Generator's GeneratorParams and scalar inputs."""
    if algorithm.packed:
        return dict.fromkeys(sorted(unpack(algorithm.packed)[1]))
    if isinstance(algorithm.function, CppGenerator):
        instance = bridge.Instance(algorithm.function, hl.get_host_target())
        scalars = (name for name in instance.argument_names() if not name.endswith("."))
        return {**instance.params, **dict.fromkeys(scalars)}
    if isinstance(algorithm.function, type):
        members = inspect.getmembers(algorithm.function)
        return {
            name: member._value if isinstance(member, hl.GeneratorParam) else None
            for name, member in members
            if isinstance(member, hl.GeneratorParam | hl.InputScalar)
        }
    parameters = inspect.signature(algorithm.function).parameters.values()
    return {
        each.name: None if each.default is each.empty else each.default
        for each in parameters
        if each.kind is each.KEYWORD_ONLY
    }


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
