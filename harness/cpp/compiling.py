"""Compiles and links C++ against the installed Halide.

Only object files are kept, each under a digest of its preprocessed source. Linking takes a moment
and is done afresh, so no change to a header, a search path or a library can go unnoticed.
"""

from __future__ import annotations

import codecs
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import filelock
import halide as hl

from harness.errors import BadInput
from harness.files import cache_folder, digest, file_digest, mark_used, prune_cache, replacing

_SOURCE = re.compile(r"[^-].*\.(c|cc|cpp|cxx|c\+\+|C|S)")
_MOST_ERROR_LINES = 40
_KEPT_OBJECTS = 256

files_read: set[str] = set()
"""All that the compiler and the linker have read for this process."""


@dataclass(frozen=True)
class Recipe:
    """What goes into a library or a program."""

    sources: dict[Path, list[str]]
    """Each with the flags that it is compiled with."""
    linking: list[str]

    @staticmethod
    def of(source: Path, words: Sequence[str]) -> Recipe:
        """From a compiler's command line, which may name further sources."""
        further = [Path(word) for word in words if _SOURCE.fullmatch(word)]
        flags = [word for word in words if not _SOURCE.fullmatch(word)]
        return Recipe(dict.fromkeys([source, *further], flags), flags)

    def with_flags(self, defaults: Sequence[str] = (), overrides: Sequence[str] = ()) -> Recipe:
        sources = {each: [*defaults, *flags, *overrides] for each, flags in self.sources.items()}
        return Recipe(sources, self.linking)


def words_of(variable: str) -> list[str]:
    """An environment variable, split as a shell would."""
    try:
        return shlex.split(os.environ.get(variable, ""))
    except ValueError as error:
        raise BadInput(f"${variable} cannot be read: {error}.") from error


def shared_library(recipe: Recipe, *libraries: Path) -> Path:
    """In a new temporary folder. A worker's are removed with it."""
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        objects = [*threads.map(_object_file, recipe.sources, recipe.sources.values())]
    return _link([*objects, *libraries], recipe.linking, next(iter(recipe.sources)))


def own_library(source: Path, *flags: str) -> Path:
    """One of ours, which includes only Halide's header and so need not be preprocessed."""
    command = _command(source, ["-fno-access-control", *flags])
    header = Path(hl.install_dir(), "include", "Halide.h")
    text = partial(digest, file_digest(source), file_digest(header))
    return _link([_kept_object(command, source, text)], [], source)


def is_clang() -> bool:
    return b"clang" in subprocess.run([*_compiler(), "--version"], capture_output=True).stdout


def _object_file(source: Path, flags: Sequence[str]) -> Path:
    command = _command(source, flags)
    return _kept_object(command, source, partial(_preprocessed, command, source))


def _command(source: Path, flags: Sequence[str]) -> list[str]:
    halide = Path(hl.install_dir())
    return [
        *(*_compiler(), "-std=c++17", "-fPIC", "-Wno-unused-command-line-argument", *flags),
        *("-isystem", str(halide / "include"), "-isystem", str(halide / "share/tools")),
        str(source),
    ]


def _preprocessed(command: list[str], source: Path) -> str:
    """A digest of all that the compiler sees. -dD adds the macros, as of -march=native."""
    done = subprocess.run([*command, "-E", "-dD", "-w"], capture_output=True)
    names = dict.fromkeys(re.findall(rb'\n# \d+ "([^<].*)"', b"\n" + done.stdout))
    files = [os.path.realpath(os.fsdecode(codecs.escape_decode(name)[0])) for name in names]
    files_read.update([str(source), *files])
    _check(done, source)
    return digest(done.stdout, *files)


def _kept_object(command: list[str], source: Path, text: Callable[[], str]) -> Path:
    cache, compiled_text = cache_folder("cpp"), text()
    key = digest(compiled_text, *command, str(Path(command[0]).stat().st_mtime_ns))
    kept = (cache or Path(tempfile.gettempdir())) / f"{key}.o"
    checksum = kept.with_suffix(".sum")
    with filelock.FileLock(kept.with_suffix(".lock")):
        if not (kept.exists() and checksum.exists() and checksum.read_text() == file_digest(kept)):
            with replacing(kept) as draft:
                done = subprocess.run([*command, "-c", "-o", draft], capture_output=True)
                _check(done, source)
            # If a file was saved meanwhile, the object may not be that of its key.
            checksum.write_text(file_digest(kept) if text() == compiled_text else "")
        mark_used(checksum)
    if cache:
        prune_cache(cache, checksum.suffix, _KEPT_OBJECTS)
    return kept


def _link(objects: Sequence[Path], flags: Sequence[str], source: Path) -> Path:
    (halide,) = {each.parent for each in Path(hl.install_dir()).glob("lib*/libHalide.*")}
    library = Path(tempfile.mkdtemp(prefix="halide-viz-"), f"{source.stem}.so")
    command = [*_compiler(), "-shared", *map(str, objects), *flags, "-w", "-Wl,-t"]
    command += [f"-L{halide}", "-lHalide", f"-Wl,-rpath,{halide}"]
    if sys.platform == "linux":
        command += ["-Wl,--no-undefined", "-ldl"]
    done = subprocess.run([*command, "-o", library], capture_output=True)
    files_read.update(os.fsdecode(done.stdout).split("\n")[:-1])
    _check(done, source)
    return library


def _compiler() -> list[str]:
    name, *arguments = words_of("CXX") or ["c++"]
    if not (found := shutil.which(name)):
        raise BadInput(
            f"A C++ Generator needs a C++17 compiler, and there is no {name}. Install one, as "
            "with `apt install g++`, or name one in $CXX."
        )
    return [found, *arguments]


def _check(done: subprocess.CompletedProcess[bytes], source: Path) -> None:
    if done.returncode:
        lines = done.stderr.decode(errors="replace").splitlines()
        if len(lines) > _MOST_ERROR_LINES:
            lines[_MOST_ERROR_LINES:] = [f"... and {len(lines) - _MOST_ERROR_LINES} more lines."]
        hint = "If a header or a symbol is missing, give its folder or source in $CXXFLAGS."
        raise BadInput("\n".join([f"{source.name} does not compile.", *lines, hint]))
