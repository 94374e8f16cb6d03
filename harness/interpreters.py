"""Starts a further Python, for work that needs a process of its own."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_OWN_GROUP = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)  # Windows has no sessions.


class Python(subprocess.Popen[bytes]):
    """Calls a function of a module. Ctrl-C does not reach it. `argument` is its `sys.argv[1]`."""

    def __init__(
        self,
        module: str,
        entry: str,
        argument: object = "",
        env: Mapping[str, str] = os.environ,
        **streams: Any,
    ) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._log.close)
        streams = {"stdout": self._log, "stderr": self._log, **streams}
        # With the parent's import path, a folder in the working directory cannot shadow a package.
        code = f"import sys; sys.path[:] = sys.argv[2:]; from {module} import {entry}; {entry}()"
        super().__init__(
            [sys.executable, "-c", code, str(argument), *sys.path, Path(__file__).parents[1]],
            env={**env, "PYTHONIOENCODING": "utf-8", "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,
            creationflags=_OWN_GROUP,
            **streams,
        )

    def last_words(self) -> str:
        """Waits for its end. Returns what it printed to the streams that it was not given."""
        self.wait()
        self._log.seek(0)
        return self._log.read().decode(errors="replace").strip()


def take_stream(number: int, replacement: int) -> int:
    """A standard stream's descriptor, out of reach of libraries, which get the replacement."""
    taken = os.dup(number)
    os.dup2(replacement, number)
    return taken


def take_standard_input() -> int:
    return take_stream(0, os.open(os.devnull, os.O_RDONLY))
