"""Compiles and links C++ against the installed Halide.

Only object files are kept, each under a digest of its preprocessed source. Linking takes a moment
and is done afresh by each command, so no change to a header, a search path or a library is missed.
"""

from __future__ import annotations

import codecs
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import filelock
import halide as hl

from harness.cpp.declaring import Recipe, Source, words_of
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

_IMAGE_LIBRARIES = {"png.h": "-lpng", "jpeglib.h": "-ljpeg"}
_MOST_ERROR_LINES = 40
_KEPT_OBJECTS = 256

files_read: set[str] = set()
"""All that the compiler and the linker have read for this process."""


def _refuse_windows() -> None:
    """It cannot put our definitions in front of a library's own."""
    if sys.platform == "win32":
        raise BadInput(
            "C++ sources need Linux or macOS. On Windows, use WSL, or give a .hlpipe file or a "
            "saved trace."
        )


def halide_library() -> Path:
    _refuse_windows()
    return min(Path(hl.install_dir()).glob("lib*/libHalide.*"))


def shared_library(recipe: Recipe, *libraries: Path) -> Path:
    flags = ["-shared", *map(str, libraries), *with_halide(recipe.linking)]
    return made_once(
        repr(recipe), lambda folder: _link(recipe, _object_files(recipe), flags, folder, ".so")
    )


def made_once(key: str, make: Callable[[Path], Path]) -> Path:
    """The workers of a command share a folder, so all see one version of the sources."""
    folder = Path(os.environ.get("HALIDE_VIZ_SHARED") or tempfile.mkdtemp(), digest(key))
    folder.mkdir(exist_ok=True)
    with filelock.FileLock(folder / "lock"):
        if not (folder / "made").exists():
            write_file(folder / "made", json.dumps([str(make(folder)), *files_read]))
        made, *read = json.loads((folder / "made").read_bytes())
    files_read.update(read)
    return Path(made)


def program(recipe: Recipe, folder: Path) -> Path:
    objects = _object_files(recipe)
    # halide_image_io.h needs these. The JIT looks for extern functions among what is exported.
    headers = {Path(name).name for name in files_read}
    images = [flag for header, flag in _IMAGE_LIBRARIES.items() if header in headers]
    flags = with_halide([*recipe.linking, *images, "-pthread", "-rdynamic"])
    return _link(recipe, objects, flags, folder)


def own_library(name: str, flags: Sequence[str], linking: Sequence[str], folder: Path) -> Path:
    """One of ours, which includes only Halide's header and so need not be preprocessed."""
    source = Source(Path(__file__).with_name(name), ("-fno-access-control", *flags))
    headers = source.path.with_name("sightings.h"), Path(hl.install_dir(), "include", "Halide.h")
    recipe, text = Recipe((source,)), digest(*map(file_digest, (source.path, *headers)))
    kept = _kept_object(_command(recipe, source), source.path, lambda: text)
    return _link(recipe, [kept], ["-shared", *linking], folder, ".so")


def is_clang(recipe: Recipe) -> bool:
    return b"clang" in subprocess.run([*_compiler(recipe), "--version"], capture_output=True).stdout


def _object_files(recipe: Recipe) -> list[Path]:
    def object_file(source: Source) -> Path:
        command = _command(recipe, source)
        return _kept_object(command, source.path, partial(_preprocessed, command, source.path))

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        return [*threads.map(object_file, recipe.sources)]


def _command(recipe: Recipe, source: Source) -> list[str]:
    halide = halide_library().parents[1]
    return [
        *(*_compiler(recipe), "-std=c++17", "-fPIC", "-Wno-unused-command-line-argument"),
        *source.flags,
        *("-isystem", str(halide / "include"), "-isystem", str(halide / "share/tools")),
        str(source.path),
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


def with_halide(flags: Sequence[str]) -> list[str]:
    strict = ["-Wl,--no-undefined", "-ldl"] if sys.platform == "linux" else []
    return [f"-Wl,-rpath,{halide_library().parent}", *flags, str(halide_library()), *strict]


def _link(
    recipe: Recipe, objects: Sequence[Path], flags: Sequence[str], folder: Path, suffix: str = ""
) -> Path:
    source = recipe.sources[0].path
    linked = folder / (source.stem + suffix)
    command = [*_compiler(recipe), *map(str, objects), *flags, "-w", "-Wl,-t", "-o", str(linked)]
    done = subprocess.run(command, capture_output=True)
    files_read.update(os.fsdecode(done.stdout).split("\n")[:-1])
    _check(done, source)
    return linked


def _compiler(recipe: Recipe) -> list[str]:
    _refuse_windows()
    name, *arguments = [recipe.compiler] if recipe.compiler else words_of("CXX") or ["c++"]
    if not (found := shutil.which(name)):
        raise BadInput(
            f"Halide in C++ needs a C++17 compiler, and there is no {name}. Install one, as "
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
