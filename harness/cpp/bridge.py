"""Python's side of `bridge.cpp`. It runs the user's code, so only a worker calls this."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import halide as hl

from harness.cpp import sightings
from harness.cpp.compiling import is_clang, made_once, own_library, shared_library, with_halide
from harness.cpp.declaring import CppGenerator, Recipe, words_of
from harness.cpp.sightings import Sighting
from harness.errors import BadInput, unknown_name
from harness.schedule.calls import FileLine


@cache
def _bridge() -> Path:
    def make(folder: Path) -> Path:
        return own_library("bridge.cpp", [sightings.watching_flag()], with_halide([]), folder)

    library = made_once("bridge", make)
    hl.load_plugin(str(library))
    return library


def _recipe(generator: CppGenerator, with_externs: bool = False) -> Recipe:
    if not (library := generator.library):
        return Recipe.of(generator.path, words_of("CXXFLAGS"))
    if not library.recipe.sources:
        raise BadInput(
            f"The Generator of {library.name} comes already built. Give the build folder that "
            "compiles it, with --target for this one's machine."
        )
    return library.with_externs if with_externs else library.recipe


@cache
def _library(recipe: Recipe) -> str:
    # The last line that ran is where an error came from.
    marking = ["-g1", "-fsanitize-coverage=trace-pc"]
    if is_clang(recipe):  # It leaves a block unmarked if others imply that it ran.
        marking.append("-fsanitize-coverage=no-prune")
    return str(shared_library(recipe.with_flags(overrides=marking), _bridge()))


@cache
def _offer_extern_stages(recipe: Recipe) -> None:
    """They come from a second build, which is optimized and marks no lines, as they are timed."""
    _ask("offer", library=str(shared_library(recipe.with_flags(defaults=["-O3"]))))


def _ask(
    verb: str, pipeline: hl.Pipeline | None = None, target: hl.Target | None = None, **given: str
) -> list[str]:
    request = hl.AutoschedulerParams("halide_viz_bridge", {"verb": verb, **given})
    reply = (pipeline or hl.Pipeline()).apply_autoscheduler(target or hl.Target(), request)
    return str(reply.schedule_source).split("\n")[:-1]


def generator_names(generator: CppGenerator) -> list[str]:
    """All that are built with it."""
    library = _library(_recipe(generator))
    try:
        return _ask("load", library=library)
    except RuntimeError as error:
        raise BadInput(f"{generator.path.name} compiles, and cannot be loaded: {error}") from error


class Instance:
    """A Generator that has been created. Only the newest one can be used."""

    def __init__(
        self,
        generator: CppGenerator,
        target: hl.Target,
        asked: Mapping[str, object],
        autoscheduler: str = "",
    ) -> None:
        """Takes those of `asked` that are GeneratorParams, or like `input.type` have a dot."""
        path, name = generator.path, generator.name
        if name not in (names := generator_names(generator)):
            raise unknown_name(f"Generator in {path.name} named", name, names)
        self._generator, self._library = generator, _library(_recipe(generator))
        lines = _ask(
            "create", target=target, library=self._library, name=name, autoscheduler=autoscheduler
        )
        pairs = (line.partition("=") for line in lines)
        self.params: dict[str, object] = {name: _as_typed(default) for name, _, default in pairs}
        for name in (name for name in asked if name in self.params or "." in name):
            value = self.params[name] = asked[name]
            text = str(value).lower() if isinstance(value, bool) else str(value)
            try:
                _ask("set_param", name=name, value=text)
            except hl.HalideError as error:
                reason = str(error).strip().splitlines()[-1].removeprefix("Error: ")
                raise BadInput(f"The parameter {name} cannot be '{text}'. {reason}") from error

    def argument_names(self) -> list[str]:
        """Its scalar inputs, and with a dot after each, its other inputs and outputs."""
        return _ask("name_arguments")

    def generate(self) -> hl.Pipeline:
        pipeline = hl.Pipeline()
        if _ask("generate", pipeline):
            _offer_extern_stages(_recipe(self._generator, with_externs=True))
        return pipeline

    def outputs(self) -> list[list[str]]:
        """Once generated. For each: its Func's name, the Output's, and any index such as `[1]`."""
        return [line.split("\t") for line in _ask("name_outputs")]

    def scalars(self, carrier: hl.Pipeline) -> dict[str, Scalar]:
        """Once generated. `carrier` is any pipeline with no scalars, and is used up."""
        _ask("require_scalars", carrier)
        parameters = hl.serialize_pipeline(carrier, get_params=True)[1]
        return {name: Scalar(each) for name, each in parameters.items() if not each.is_buffer()}

    def last_line_run(self) -> FileLine | None:
        visited = self._sightings("name_visited")
        return max(visited, key=lambda each: each.number).frames[0] if visited else None

    def sightings(self) -> list[Sighting]:
        """Each call that defined or scheduled, and the making of each RVar and of each unnamed
        Func, Var and RVar, in order.
        """
        return self._sightings("name_seen")

    def _sightings(self, verb: str) -> list[Sighting]:
        rows = [line.split("\t") for line in _ask(verb, library=self._library)]
        stacks = [[int(address, 16) for address in row[-1].split()] for row in rows]
        places = sightings.places(self._library, {at for stack in stacks for at in stack})
        return [
            Sighting(method, name, int(number), stack[0], frames)
            for (method, name, number, _), stack in zip(rows, stacks, strict=True)
            if (frames := tuple(each for at in stack for each in places.get(at, ())))
        ]


class Scalar:
    """Like an `hl.Param`. Python cannot set the value of a bare Parameter."""

    def __init__(self, parameter: hl.Parameter) -> None:
        self._parameter = parameter

    def parameter(self) -> hl.Parameter:
        return self._parameter

    def set(self, value: float) -> None:
        value_type = self._parameter.type()
        if value_type.is_int() or value_type.is_uint():
            hl.Param(value_type, value)  # Raises if the type cannot hold it.
        number = float(value) if value_type.is_float() else int(value)
        _ask("set_scalar", name=self._parameter.name(), value=str(number))


def _as_typed(default: str) -> str:
    """Halide spells a default as C++. This is how `--param` takes it."""
    if found := re.fullmatch(r"Halide::(\w+)\((\d+)\)", default):
        return found[1].lower() + found[2]
    found = re.fullmatch(r'"(.*)"|(?:Enum_\w+|LoopLevel)::(\w+)(?:\(\))?|([-+.\de]+)f', default)
    return (found[1] or found[2] or found[3] or "") if found else default
