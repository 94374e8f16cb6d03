"""Starts a further Python, for work that needs a process of its own."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path
from typing import Any


def start_python(
    module: str, entry: str, argument: object, **options: Any
) -> subprocess.Popen[bytes]:
    """Ctrl-C does not reach it. `argument` is its `sys.argv[1]`."""
    # With the parent's import path, a folder in the working directory cannot shadow a package.
    code = f"import sys; sys.path[:] = sys.argv[2:]; from {module} import {entry}; {entry}()"
    return subprocess.Popen(
        [sys.executable, "-c", code, str(argument), *sys.path, Path(__file__).parents[1]],
        env=os.environ | {"PYTHONIOENCODING": "utf-8", "OPENBLAS_NUM_THREADS": "1"},
        start_new_session=True,
        **options,
    )
