"""Names a Generator in a C++ file or a CMake project, and how to build it, without doing so."""

from __future__ import annotations

import os
import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from harness.cpp.text import comment_above, read_code, read_source
from harness.errors import BadInput
from harness.files import PathLike

SUFFIXES = (".cpp", ".cc", ".cxx")
PROJECT_FILE, CACHE_FILE = "CMakeLists.txt", "CMakeCache.txt"
_SOURCE = re.compile(r"[^-].*\.(c|cc|cpp|cxx|c\+\+|C|S)")


class Source(NamedTuple):
    path: Path
    flags: tuple[str, ...]


@dataclass(frozen=True)
class Recipe:
    """What goes into a library or a program."""

    sources: tuple[Source, ...]
    linking: tuple[str, ...] = ()
    compiler: str | None = None
    """By default $CXX."""

    @staticmethod
    def of(source: Path, words: Sequence[str]) -> Recipe:
        """From a compiler's command line, which may name further sources."""
        further = [Path(word) for word in words if _SOURCE.fullmatch(word)]
        flags = tuple(word for word in words if not _SOURCE.fullmatch(word))
        return Recipe(tuple(Source(path, flags) for path in [source, *further]), flags)

    def with_flags(self, defaults: Sequence[str] = (), overrides: Sequence[str] = ()) -> Recipe:
        sources = (Source(path, (*defaults, *flags, *overrides)) for path, flags in self.sources)
        return replace(self, sources=tuple(sources))


@dataclass(frozen=True)
class HalideLibrary:
    """What one add_halide_library of a CMake project builds."""

    name: str
    generator: str
    params: dict[str, str]
    autoscheduler: str
    autoscheduler_params: dict[str, str]
    targets: list[str]
    is_gradient: bool
    script: Path | None
    """That of a Generator in Python."""
    recipe: Recipe
    with_externs: Recipe
    """Also has the libraries that the project links to this one."""


@dataclass(frozen=True)
class CppGenerator:
    path: Path
    name: str
    library: HalideLibrary | None = None
    """Without one, it is built from its file and $CXXFLAGS."""

    @property
    def doc(self) -> str:
        """The comment above its class."""
        written = _registered_classes(self.path).get(self.name, self.name)
        own = re.escape(written.rpartition("::")[2].strip())
        return comment_above(read_source(self.path), rf"(class|struct)\s+{own}\s*(final\s*)?:")


def _registered_classes(file: Path) -> dict[str, str]:
    """The class of each Generator that the file's own text registers, by the Generator's name."""
    pattern = r"\bHALIDE_REGISTER_GENERATOR\s*\(([^(),]+),\s*(\w+)"
    return {name: written for written, name in re.findall(pattern, read_code(file))}


def registered_names(file: Path) -> list[str]:
    """Those of its Generators, and then of its aliases."""
    aliases = re.findall(r"\bHALIDE_REGISTER_GENERATOR_ALIAS\s*\(\s*(\w+)", read_code(file))
    return [*_registered_classes(file), *aliases]


def cpp_generator(path: PathLike, name: str | None = None) -> CppGenerator:
    """A C++ Generator, for `harness.pipeline` to take in place of a Generator class.

    A relative `path` starts at the calling file. `name` is the one that it is registered under.
    """
    caller = sys._getframe(1).f_globals.get("__file__")
    file = ((Path(caller).parent if caller else Path()) / Path(path).expanduser()).absolute()
    if not file.is_file():
        raise BadInput(f"There is no file {file}.")
    names = [name] if name else list(_registered_classes(file))
    if len(names) != 1:
        raise BadInput(
            f"Say which Generator of {file.name} is meant, as in "
            f"harness.cpp_generator({str(path)!r}, {next(iter(names), 'name')!r})."
        )
    return CppGenerator(file, names[0])


def cache_entries(build: Path) -> dict[str, str]:
    """The settings of a CMake build folder."""
    return dict(re.findall(r"(?m)^(\w+):\w+=(.*)", read_source(build / CACHE_FILE)))


def source_folder(build: Path) -> Path:
    return Path(cache_entries(build).get("CMAKE_HOME_DIRECTORY", ""))


def words_of(variable: str) -> list[str]:
    """An environment variable, split as a shell would."""
    try:
        return shlex.split(os.environ.get(variable, ""))
    except ValueError as error:
        raise BadInput(f"${variable} cannot be read: {error}.") from error
