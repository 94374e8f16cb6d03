"""Python's side of `bridge.cpp`. It runs the user's code, so only a worker calls this."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import halide as hl

from harness.cpp.compiling import Recipe, is_clang, own_library, shared_library, words_of
from harness.cpp.declaring import CppGenerator
from harness.cpp.reading import Call
from harness.errors import BadInput, unknown_name


@cache
def _bridge() -> Path:
    library = own_library(Path(__file__).with_suffix(".cpp"))
    hl.load_plugin(str(library))
    return library


@cache
def _library(source: Path) -> str:
    # Which lines ran tells the schedule for this target from the others in the file.
    marking = ["-g1", "-fsanitize-coverage=trace-pc"]
    if is_clang():  # It leaves a block unmarked if others imply that it ran.
        marking.append("-fsanitize-coverage=no-prune")
    recipe = Recipe.of(source, words_of("CXXFLAGS"))
    return str(shared_library(recipe.with_flags(overrides=marking), _bridge()))


@cache
def _offer_extern_stages(source: Path) -> None:
    """They come from a second build, which is optimized and marks no lines, as they are timed."""
    recipe = Recipe.of(source, words_of("CXXFLAGS"))
    _ask("offer", library=str(shared_library(recipe.with_flags(defaults=["-O3"]))))


def _ask(
    verb: str, pipeline: hl.Pipeline | None = None, target: hl.Target | None = None, **given: str
) -> list[str]:
    request = hl.AutoschedulerParams("halide_viz_bridge", {"verb": verb, **given})
    reply = (pipeline or hl.Pipeline()).apply_autoscheduler(target or hl.Target(), request)
    return str(reply.schedule_source).splitlines()


def generator_names(source: Path) -> list[str]:
    library = _library(source)
    try:
        return _ask("load", library=library)
    except RuntimeError as error:
        raise BadInput(f"{source.name} compiles, and cannot be loaded: {error}") from error


class Instance:
    """A Generator that has been created. Only the newest one can be used."""

    def __init__(self, generator: CppGenerator, target: hl.Target, autoscheduler: str = "") -> None:
        path, name = generator.path, generator.name
        if name not in (names := generator_names(path)):
            raise unknown_name(f"Generator in {path.name} named", name, names)
        self._source, self._library = path, _library(path)
        lines = _ask(
            "create", target=target, library=self._library, name=name, autoscheduler=autoscheduler
        )
        pairs = (line.partition("=") for line in lines)
        self.params = {name: _as_typed(default) for name, _, default in pairs}
        """The GeneratorParams and their defaults."""

    def set_params(self, values: Mapping[str, object]) -> None:
        for name, value in values.items():
            text = str(value).lower() if isinstance(value, bool) else str(value)
            try:
                _ask("set_param", name=name, value=text)
            except hl.HalideError as error:
                reason = str(error).strip().splitlines()[-1].removeprefix("Error: ")
                raise BadInput(f"The parameter {name} cannot be '{text}'. {reason}") from error

    def scalar_names(self) -> list[str]:
        return _ask("name_scalars")

    def generate(self) -> hl.Pipeline:
        pipeline = hl.Pipeline()
        if _ask("generate", pipeline, library=self._library):
            _offer_extern_stages(self._source)
        return pipeline

    def scalars(self, carrier: hl.Pipeline) -> dict[str, Scalar]:
        """Once generated. `carrier` is any pipeline with no scalars, and is used up."""
        _ask("require_scalars", carrier)
        parameters = hl.serialize_pipeline(carrier, get_params=True)[1]
        return {name: Scalar(each) for name, each in parameters.items() if not each.is_buffer()}

    def lines_run(self) -> list[Call]:
        """Those that generating ran, the latest last."""
        return sorted(self._calls("name_visited"), key=lambda call: int(call.what))

    def unnamed(self) -> list[Call]:
        """Where each unnamed Func and Var was made, in order."""
        return self._calls("name_unnamed")

    def _calls(self, verb: str) -> list[Call]:
        """Empty where there is no addr2line."""
        pairs = [line.split() for line in _ask(verb, library=self._library)]
        addresses = "".join(f"{int(address):x}\n" for _, address in pairs).encode()
        try:
            command = ["addr2line", "--addresses", "--inlines", "--exe", self._library]
            printed = subprocess.run(command, input=addresses, capture_output=True).stdout
        except FileNotFoundError:
            return []
        answers = re.split(r"(?m)^0x\w+$", os.fsdecode(printed))[1:]
        return [
            Call(what, int(address), Path(file), int(line))
            for (what, address), answer in zip(pairs, answers, strict=False)
            for file, line in re.findall(r"(?m)^(/.*):(\d+)", answer)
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
