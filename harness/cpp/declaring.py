"""Names a Generator in a C++ file, without compiling it."""

from __future__ import annotations

import re
import sys
from dataclasses import dataclass
from pathlib import Path

from harness.cpp.text import comment_above, read_source, without_comments
from harness.errors import BadInput
from harness.files import PathLike

SUFFIXES = (".cpp", ".cc", ".cxx")


@dataclass(frozen=True)
class CppGenerator:
    path: Path
    name: str

    @property
    def doc(self) -> str:
        """The comment above its class."""
        text = read_source(self.path)
        written = registered_classes(text).get(self.name, self.name).rpartition("::")[2].strip()
        return comment_above(text, rf"(class|struct)\s+{re.escape(written)}\s*(final\s*)?:")


def registered_classes(text: str) -> dict[str, str]:
    """The class of each Generator that the text itself registers, by the Generator's name."""
    pattern = r"\bHALIDE_REGISTER_GENERATOR\s*\(([^(),]+),\s*(\w+)"
    return {name: written for written, name in re.findall(pattern, without_comments(text))}


def registered_aliases(text: str) -> list[str]:
    return re.findall(r"\bHALIDE_REGISTER_GENERATOR_ALIAS\s*\(\s*(\w+)", without_comments(text))


def cpp_generator(path: PathLike, name: str | None = None) -> CppGenerator:
    """A C++ Generator, for `harness.pipeline` to take in place of a Generator class.

    A relative `path` starts at the calling file. `name` is the one that it is registered under.
    """
    caller = sys._getframe(1).f_globals.get("__file__")
    file = ((Path(caller).parent if caller else Path()) / Path(path).expanduser()).absolute()
    if not file.is_file():
        raise BadInput(f"There is no file {file}.")
    names = [name] if name else list(registered_classes(read_source(file)))
    if len(names) != 1:
        raise BadInput(
            f"Say which Generator of {file.name} is meant, as in "
            f"harness.cpp_generator({str(path)!r}, {next(iter(names), 'name')!r})."
        )
    return CppGenerator(file, names[0])
