"""Compiles C++ against the installed Halide, and keeps the result until something changes."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import filelock
import halide as hl

from harness.errors import BadInput
from harness.files import (
    cache_folder,
    digest,
    file_digest,
    mark_used,
    prune_cache,
    replacing,
    write_file,
)

_SEARCH_PATHS = ("CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH")
_MOST_ERROR_LINES = 40
_KEPT_BUILDS = 64


def words_of(variable: str) -> list[str]:
    """An environment variable, split as a shell would."""
    try:
        return shlex.split(os.environ.get(variable, ""))
    except ValueError as error:
        raise BadInput(f"${variable} cannot be read: {error}.") from error


def shared_library(source: Path, flags: Sequence[str]) -> Path:
    halide = Path(hl.install_dir())
    (libraries,) = {each.parent for each in halide.glob("lib*/libHalide.*")}
    command = [
        *(*_compiler(), "-std=c++17", "-fPIC"),
        *("-isystem", str(halide / "include"), "-isystem", str(halide / "share/tools")),
        *(str(source), *flags),
    ]
    # Flags may hold relative paths, and an upgrade changes the compiler in place.
    places = [os.path.realpath(word.removeprefix("-I")) for word in flags if _is_path(word)]
    settings = [command, places, Path(command[0]).stat().st_mtime_ns]
    key = digest(json.dumps([*settings, *map(os.environ.get, _SEARCH_PATHS)]))
    cache = cache_folder("cpp")
    library = (cache or Path(tempfile.gettempdir())) / f"{key}.so"
    record = library.with_suffix(".json")
    with filelock.FileLock(library.with_suffix(".lock")):
        with suppress(OSError, ValueError):
            known = json.loads(record.read_bytes())
            if known == _digests(known) and library.exists():
                mark_used(record)
                return library
        record.unlink(missing_ok=True)
        # Before compiling, so that a file which is saved meanwhile counts as changed.
        rules = _run([*command, "-M", "-w"], source)  # It would warn of each flag for the linker.
        read = _digests([*_prerequisites(rules), *_linked(flags)])
        linking = ["-shared", f"-L{libraries}", "-lHalide", f"-Wl,-rpath,{libraries}"]
        if sys.platform == "linux":
            linking += ["-Wl,--no-undefined", "-ldl"]
        with replacing(library) as draft:
            _run([*command, *linking, "-o", str(draft)], source)
        mark_used(write_file(record, json.dumps(read)))
    if cache:
        prune_cache(cache, record.suffix, _KEPT_BUILDS)
    return library


def is_clang() -> bool:
    return b"clang" in subprocess.run([*_compiler(), "--version"], capture_output=True).stdout


def _compiler() -> list[str]:
    name, *arguments = words_of("CXX") or ["c++"]
    if not (found := shutil.which(name)):
        raise BadInput(
            f"A C++ Generator needs a C++17 compiler, and there is no {name}. Install one, as "
            "with `apt install g++`, or name one in $CXX."
        )
    return [found, *arguments]


def _run(command: list[str], source: Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        lines = done.stderr.splitlines()
        if len(lines) > _MOST_ERROR_LINES:
            lines[_MOST_ERROR_LINES:] = [f"... and {len(lines) - _MOST_ERROR_LINES} more lines."]
        hint = "If a header or a symbol is missing, give its folder or source in $CXXFLAGS."
        raise BadInput("\n".join([f"{source.name} does not compile.", *lines, hint]))
    return done.stdout


def _prerequisites(rules: str) -> list[str]:
    """The files in the rules for make that `-M` prints."""
    words = re.findall(r"(?:\\.|\S)+", rules.replace("\\\n", " "))
    return [re.sub(r"\\([ #])|\$(\$)", r"\1\2", word) for word in words if word[-1] != ":"]


def _is_path(word: str) -> bool:
    return os.path.exists(word.removeprefix("-I"))  # noqa: PTH110


def _linked(flags: Sequence[str]) -> list[str]:
    """The objects and libraries that the flags name, of which `-M` says nothing."""
    folders = [word[2:] for word in flags if word.startswith("-L")]
    archives = [
        f"{folder}/lib{word[2:]}.a" for folder in folders for word in flags if word.startswith("-l")
    ]
    return [name for name in [*flags, *archives] if os.path.isfile(name)]  # noqa: PTH113


def _digests(names: Iterable[str]) -> dict[str, str]:
    return {name: file_digest(Path(name)) for name in names}
