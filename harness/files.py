"""Writing files so that a failure leaves the earlier file whole."""

from __future__ import annotations

import hashlib
import itertools
import json
import os
import re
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
    """A temporary path beside `path` that takes its place if the block ends without error."""
    draft = path.parent / f".{uuid.uuid4().hex[:12]}{path.suffix}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
        try:
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror or error}.") from error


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
    """Empty for a file that is missing or cannot be read."""
    try:
        return digest(path.read_bytes())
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
    """Keep the files with this suffix that were marked last, and the others of their stems."""
    with suppress(OSError):  # Another process may be doing the same.
        entries = sorted(folder.glob(f"*{suffix}"), key=lambda entry: -entry.stat().st_mtime_ns)
        for entry in entries[kept:]:
            for each in folder.glob(f"{entry.stem}.*"):
                each.unlink(missing_ok=True)


def _writable(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()
    return folder
