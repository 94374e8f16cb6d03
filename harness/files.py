"""Writing files so that a failure leaves the earlier file whole."""

from __future__ import annotations

import hashlib
import itertools
import json
import os
import re
import shutil
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from harness.errors import BadInput

PathLike = str | os.PathLike[str]
_WINDOWS_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)", re.IGNORECASE)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path whose content goes to `path` if the block ends without error.

    A file is replaced in one step, and keeps its permissions and any symbolic link to it. What
    others write to as well is added to: a device, a pipe, an open descriptor or a CI's summary.
    """
    try:
        with (_adding_to if _is_shared(path) else _drafting)(path) as draft:
            yield draft
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def _drafting(path: Path) -> Iterator[Path]:
    file = Path(os.path.realpath(path))
    draft = file.parent / f".{uuid.uuid4().hex[:12]}{path.suffix}"
    file.parent.mkdir(parents=True, exist_ok=True)
    draft.touch()
    try:
        yield draft
        with suppress(OSError):  # It is new, or its file system has no permissions.
            shutil.copymode(file, draft)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _adding_to(path: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, f"draft{path.suffix}")
        yield draft
        sys.stdout.flush()
        # Opened afresh, our own stream would have a second position, and be written over.
        own = _standard_stream(path)
        with open(own or path, "ab", closefd=not own) as stream, draft.open("rb") as content:
            shutil.copyfileobj(content, stream)


def _is_shared(path: Path) -> bool:
    if not path.is_file():
        return path.exists() and not path.is_dir()
    is_descriptor = path.parent.resolve() == Path("/dev/fd").resolve()
    return is_descriptor or bool(_standard_stream(path)) or is_step_summary(path)


def _standard_stream(path: Path) -> int | None:
    """The descriptor of standard output or error, if that is what the path leads to."""
    with suppress(OSError):
        return next(
            (each for each in (1, 2) if os.path.samestat(os.fstat(each), path.stat())), None
        )
    return None


def is_step_summary(path: Path) -> bool:
    """Whether it is the page that all the commands of a GitHub Actions step add to."""
    summary = os.environ.get("GITHUB_STEP_SUMMARY", "")
    return bool(summary) and os.path.realpath(summary) == os.path.realpath(path)


def write_file(path: Path, content: str | bytes) -> Path:
    """Replace a file in one step. Text is UTF-8 with Unix line ends."""
    with replacing(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def json_text(document: object, sort_keys: bool = False) -> str:
    """Indented JSON in ASCII, with each list of numbers on one line."""
    text = json.dumps(document, indent=2, sort_keys=sort_keys)
    for numbers in (r"\[\n([-+.\de,\s]*)\]", r"\[\n((?:\s*\[[-\d, ]*\],?)+\s*)\]"):
        text = re.sub(numbers, lambda found: f"[{' '.join(found[1].split())}]", text)
    return text + "\n"


def file_name(name: str) -> str:
    """One harmless path component for a user's name. Different names stay different."""
    plain = re.sub(r"[^\w-]+", "-", name).strip("-")[:60]
    if name and plain == name and not _WINDOWS_DEVICES.fullmatch(name):
        return name
    if re.fullmatch(r"auto:\w+|\w+(,\w+=\w+)+", name) and len(name) <= 60:
        return plain  # An autoscheduler or a sweep variant: its punctuation carries nothing.
    return f"{plain}-{hashlib.sha256(name.encode()).hexdigest()[:6]}".lstrip("-")


def numbered(name: str) -> Iterator[str]:
    """`name`, `name-2`, `name-3`, and so on."""
    yield name
    for number in itertools.count(2):
        yield f"{name}-{number}"


def digest(*parts: str | bytes) -> str:
    """Output folders record these to know their own files by, so the form must not change."""
    whole = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="replace") if isinstance(part, str) else part
        whole.update(hashlib.sha256(data).digest())
    return whole.hexdigest()[:24]


def file_digest(path: Path) -> str:
    """Empty for a file that is missing or cannot be read, and for a pipe or a device."""
    try:
        return digest(path.read_bytes()) if path.is_file() else ""
    except OSError:
        return ""


def relative_path(path: Path, start: Path) -> str:
    """The way from a folder to a path, with forward slashes. Across drives it is absolute."""
    path, start = path.resolve(), start.resolve()
    if path.drive != start.drive:
        return path.as_posix()
    return Path(os.path.relpath(path, start)).as_posix()


@cache
def cache_folder(purpose: str) -> Path | None:
    """Where to keep what is costly to make again, or None where nothing can be written.

    A container may have a read-only home. The temporary folder then serves, but only a part of
    it that is this user's alone, since what is kept there gets run.
    """
    import platformdirs

    with suppress(OSError):
        return _writable(platformdirs.user_cache_path("halide-viz", appauthor=False) / purpose)
    with suppress(OSError, AttributeError):  # Windows has no user ids.
        private = Path(tempfile.gettempdir(), f"halide-viz-cache-{os.getuid()}")
        private.mkdir(0o700, exist_ok=True)
        status = private.lstat()
        if status.st_uid == os.getuid() and not status.st_mode & 0o022:
            return _writable(private / purpose)
    return None


def mark_used(path: Path) -> None:
    """The system's own stamp moves only every few milliseconds, so two uses could tie."""
    now = time.time_ns()
    with suppress(OSError):
        os.utime(path, ns=(now, now))


def prune_cache(folder: Path, suffix: str, kept: int) -> None:
    """Keep the entries with this suffix that were marked last, and the others of their stems."""
    with suppress(OSError):  # Another process may be doing the same.
        entries = sorted(folder.glob(f"*{suffix}"), key=lambda entry: -entry.stat().st_mtime_ns)
        for entry in entries[kept:]:
            for each in folder.glob(f"{entry.stem}.*"):
                if each.is_dir():
                    shutil.rmtree(each)
                else:
                    each.unlink(missing_ok=True)


def _writable(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()
    return folder
