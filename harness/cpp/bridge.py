"""Python's side of `bridge.cpp`. It runs the user's code, so only a worker calls this."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

import halide as hl

from harness.cpp.compiling import Recipe, is_clang, own_library, shared_library, words_of
from harness.cpp.declaring import CppGenerator
from harness.cpp.reading import Sighting
from harness.errors import BadInput, unknown_name
from harness.schedule.calls import DEFINE, MAKERS, SCHEDULING, UPDATE, FileLine

UNNAMED, RVAR = "unnamed", "rvar"
_METHOD = re.compile(r"_ZN6Halide\d+(Func|Stage|ImageParam|RDom)(\d+)(\w+)")
_ASSIGNMENT = re.compile(r"_ZN6Halide\d+Func(TupleElement)?Ref(aS|pL|mI|mL|dV)E\w+")
_RENAMED = {"define_extern": DEFINE, "initialize_from_region": RVAR}
_GIVING = dict.fromkeys((*MAKERS, "copy_to_device", "copy_to_host"), "Func")
_GIVING |= dict.fromkeys((UPDATE, "specialize"), "Stage")


@cache
def _bridge() -> Path:
    library = own_library(Path(__file__).with_suffix(".cpp"), f"-DWATCHED={' '.join(_watched())}")
    hl.load_plugin(str(library))
    return library


def _watched() -> Iterator[str]:
    """A `WATCH` of bridge.cpp for each overload that defines or schedules in Halide's library."""
    library = min(Path(hl.install_dir()).glob("lib*/libHalide.*"))
    for symbol in _binutils("nm", "--dynamic", "--defined-only", str(library)).split():
        if _ASSIGNMENT.fullmatch(symbol):
            yield f"WATCH(Stage, void, {DEFINE}, {symbol})"
        elif found := _METHOD.fullmatch(symbol):
            name, rest = found[3][: int(found[2])], found[3][int(found[2]) :]
            if rest.startswith("E") and (name in SCHEDULING or name in _RENAMED):
                result = _GIVING.get(name, "Word")
                yield f"WATCH({result}, {found[1]}, {_RENAMED.get(name, name)}, {symbol})"


def _binutils(*command: str, given: str = "") -> str:
    """Nothing where the program is missing."""
    try:
        done = subprocess.run(command, input=given.encode(), capture_output=True)
    except FileNotFoundError:
        return ""
    return os.fsdecode(done.stdout)


@cache
def _library(source: Path) -> str:
    # The last line that ran is where an error came from.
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
    return str(reply.schedule_source).split("\n")[:-1]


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

    def last_line_run(self) -> FileLine | None:
        visited = self._sightings("name_visited")
        return max(visited, key=lambda each: each.number).frames[0] if visited else None

    def sightings(self) -> list[Sighting]:
        """Each call that defined or scheduled, and the making of each RVar and of each unnamed
        Func and Var, in order.
        """
        return self._sightings("name_seen")

    def _sightings(self, verb: str) -> list[Sighting]:
        rows = [line.split("\t") for line in _ask(verb, library=self._library)]
        addresses = sorted({address for *_, stack in rows for address in stack.split()})
        command = "addr2line", "--addresses", "--inlines", "--exe", self._library
        answers = re.split(r"(?m)^0x\w+$", _binutils(*command, given="\n".join(addresses)))[1:]
        places = {
            address: [
                (file, int(line))
                for file, line in re.findall(r"(?m)^(/.*):([1-9]\d*)", answer)
                if _is_users(file)
            ]
            for address, answer in zip(addresses, answers, strict=False)
        }
        return [
            Sighting(method, name, int(number), int(stack.split()[0], 16), frames)
            for method, name, number, stack in rows
            if (frames := tuple(each for at in stack.split() for each in places.get(at, ())))
        ]


@cache
def _is_users(file: str) -> bool:
    path, others = Path(file).resolve(), (hl.install_dir(), "/usr/include", "/usr/lib")
    return path.is_file() and not any(path.is_relative_to(Path(each).resolve()) for each in others)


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
