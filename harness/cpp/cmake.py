"""Asks CMake what a configured build folder makes with Halide.

The folder itself is only read. A twin of it, with the same settings, is configured in our cache.
"""

from __future__ import annotations

import json
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any

import filelock

from harness import wording
from harness.cpp import compiling
from harness.cpp.declaring import (
    CACHE_FILE,
    HalideLibrary,
    Recipe,
    Source,
    cache_entries,
    source_folder,
)
from harness.errors import BadInput
from harness.files import cache_folder, digest, mark_used, prune_cache, relative_path

_PLACES = ("", "*/", "*/*/", "*/*/*/", "../*/")
_API = ".cmake/api/v1"
_KEPT_TWINS = 32
# We choose these ourselves, or they cannot work in a library that Python loads.
_DROPPED_FLAG = re.compile(
    r"-(O|g|W(?!p,)|flto|fPIE|fpie|fsanitize|fvisibility|fprofile|fno-exceptions|-coverage)"
)
_LINKED = re.compile(r"-[lL](?!Halide)|-Wl,-rpath,|-pthread|/(?!.*/libHalide[^/]*$)")


def find_build(project: Path) -> Path:
    """The one build folder in or beside a project's folder."""
    caches = (each for place in _PLACES for each in project.glob(place + CACHE_FILE))
    homes = {each.parent.resolve(): source_folder(each.parent) for each in caches}
    builds = sorted(build for build, home in homes.items() if home.resolve() == project.resolve())
    if len(builds) == 1:
        return builds[0]
    found = wording.listing([relative_path(each, Path()) for each in builds]) or "none"
    raise BadInput(
        f"Name a configured build folder of {project}, as in: halide-viz check build. "
        f"Near it there {'are' if builds else 'is'} {found}."
    )


def halide_libraries(build: Path) -> list[HalideLibrary]:
    """One for each add_halide_library, as the project's CMake files are now."""
    cache = cache_folder("cmake") or Path(tempfile.gettempdir())
    twin = cache / f"{digest(str(build.resolve()))}.halide-viz-twin"
    with filelock.FileLock(twin.with_suffix(".lock")):
        _configure(build, twin)
        mark_used(twin)
        prune_cache(cache, twin.suffix, _KEPT_TWINS)
        model = _Model(build, twin)
        noted = sorted(twin.glob(f"halide-viz/for-{model.configuration}/*"))
        return [model.library(each.read_text(encoding="utf-8").split("\n")) for each in noted]


def _configure(build: Path, twin: Path) -> None:
    entries = cache_entries(build)
    if not (cmake := shutil.which(entries.get("CMAKE_COMMAND", "")) or shutil.which("cmake")):
        raise BadInput(f"The CMake that configured {build} is gone, and there is none on PATH.")
    for stale in ("halide-viz", _API):
        shutil.rmtree(twin / stale, ignore_errors=True)
    (twin / _API / "query").mkdir(parents=True)
    for query in ("codemodel-v2", "cmakeFiles-v1"):
        (twin / _API / "query" / query).touch()
    for compilers in build.glob("CMakeFiles/[0-9]*.*.*"):  # This saves finding them again.
        shutil.copytree(compilers, twin / "CMakeFiles" / compilers.name, dirs_exist_ok=True)

    settings = (build / CACHE_FILE).read_bytes()
    home = b"CMAKE_CACHEFILE_DIR:INTERNAL="
    (twin / CACHE_FILE).write_bytes(re.sub(home + b".*", lambda _: home + bytes(twin), settings))

    includes = entries.get("CMAKE_PROJECT_TOP_LEVEL_INCLUDES", "").split(";")
    includes.append(Path(__file__).with_name("libraries.cmake").as_posix())
    fetched = Path(entries.get("FETCHCONTENT_BASE_DIR", build / "_deps")).glob("*-src")
    command = [
        *(cmake, "-S", str(source_folder(build)), "-B", str(twin)),
        f"-DCMAKE_PROJECT_TOP_LEVEL_INCLUDES={';'.join(filter(None, includes))}",
        # Packages that the build has fetched are read from there.
        f"-DFETCHCONTENT_BASE_DIR={twin / '_deps'}",
        "-DVCPKG_MANIFEST_INSTALL=OFF",
        *(f"-DFETCHCONTENT_SOURCE_DIR_{each.name[:-4].upper()}={each}" for each in fetched),
    ]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    compiling.files_read.add(str(build / CACHE_FILE))
    if done.returncode:
        raise BadInput(f"CMake cannot configure {source_folder(build)}.\n{done.stderr.strip()}")


class _Model:
    """The answer of CMake's file API."""

    def __init__(self, build: Path, twin: Path) -> None:
        self._build, self._twin, self._project = build, twin, source_folder(build)
        self._compiler = cache_entries(twin).get("CMAKE_CXX_COMPILER")
        inputs = (self._project / each["path"] for each in self._reply("cmakeFiles-*")["inputs"])
        compiling.files_read.update(str(each) for each in inputs if not each.is_relative_to(twin))
        configurations = self._reply("codemodel-*")["configurations"]
        chosen = max(configurations, key=lambda each: each["name"] == "Release")
        self.configuration: str = chosen["name"]
        self._files = {each["name"]: each["jsonFile"] for each in chosen["targets"]}

    def _reply(self, pattern: str) -> Any:
        return json.loads(next((self._twin / _API / "reply").glob(pattern)).read_bytes())

    def library(self, lines: list[str]) -> HalideLibrary:
        """From what libraries.cmake wrote."""
        generator, linked, *arguments = lines
        words = arguments[arguments.index("COMMAND") + 1 : arguments.index("DEPENDS")]
        start = next(at for at, word in enumerate(words) if word.startswith("target="))
        options = dict(pairwise(words[:start]))
        params = dict(word.partition("=")[::2] for word in words[start:] if word)
        targets = [each.removesuffix("-no_runtime") for each in params.pop("target").split(",")]
        autoscheduler = params.pop("autoscheduler", "")
        its_own = [name for name in params if name.startswith("autoscheduler.")]
        settings = {name.partition(".")[2]: params.pop(name) for name in its_own}
        script = next((Path(word) for word in words[:start] if word.endswith(".py")), None)
        return HalideLibrary(
            name=options["-n"],
            generator=options["-g"],
            params=params,
            autoscheduler=autoscheduler,
            autoscheduler_params=settings,
            targets=targets,
            is_gradient=options.get("-d") == "1",
            script=script,
            recipe=self._recipe([generator]),
            with_externs=self._recipe([generator, *re.findall(r"[\w.+-]+", linked)]),
        )

    def _recipe(self, names: Iterable[str]) -> Recipe:
        """Of these targets, and of the project's own libraries that they link."""
        waiting, sources, linking = [*dict.fromkeys(names)], list[Source](), list[str]()
        for name in waiting:
            # Halide may be a part of the project, and we have our own.
            if name not in self._files or re.fullmatch(r"Halide(_\w+)?", name):
                continue
            target = self._reply(self._files[name])
            if name != waiting[0] and not target["type"].endswith("LIBRARY"):
                continue
            for group in target.get("compileGroups", ()):
                paths = (target["sources"][at]["path"] for at in group["sourceIndexes"])
                own = (self._file(path) for path in paths if "cmake_pch" not in path)
                sources += [Source(path, self._flags(group)) for path in own]
            fragments = target.get("link", {}).get("commandFragments", ())
            linking += filter(_LINKED.match, _words(fragments))
            needed = (each["id"].partition("::")[0] for each in target.get("dependencies", ()))
            waiting += [each for each in needed if each not in waiting]
        return Recipe(tuple(sources), tuple(linking), self._compiler)

    def _flags(self, group: Any) -> tuple[str, ...]:
        flags = ["-xc", "-std=gnu17"] if group["language"] == "C" else []
        words = _words(group.get("compileCommandFragments", ()))
        flags += [word for word in words if not _DROPPED_FLAG.match(word)]
        flags += [f"-D{each['define']}" for each in group.get("defines", ())]
        for folder in (Path(each["path"]) for each in group.get("includes", ())):
            # The project's Halide.h must not hide the one that goes with our library.
            flags += ["-idirafter" if (folder / "Halide.h").exists() else "-I", str(folder)]
            if folder.is_relative_to(self._twin):  # For headers that only building makes.
                flags += ["-idirafter", str(self._build / folder.relative_to(self._twin))]
        return tuple(flags)

    def _file(self, name: str) -> Path:
        """A source that only building makes is in the user's build."""
        path = self._project / name
        unmade = path.is_relative_to(self._twin) and not path.exists()
        return self._build / path.relative_to(self._twin) if unmade else path


def _words(fragments: Iterable[Any]) -> list[str]:
    return [word for each in fragments for word in shlex.split(each["fragment"])]
